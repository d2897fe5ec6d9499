// Each timeline's cursor follows its video, and a click on the timeline seeks.
for (const film of document.querySelectorAll(".film:has(video)")) {
  const video = film.querySelector("video");
  const track = film.querySelector(".track");
  const seconds = Number(film.dataset.seconds);
  let waiting = 0;
  const follow = () => {
    track.firstElementChild.style.left = `${(100 * Math.min(video.currentTime, seconds)) / seconds}%`;
    cancelAnimationFrame(waiting);
    if (!video.paused) waiting = requestAnimationFrame(follow);
  };
  // The browser's own controls would cover a third of the picture.
  const button = film.querySelector("button");
  button.onclick = video.onclick = () => (video.paused ? video.play() : video.pause());
  video.onplay = video.onpause = () => (button.textContent = video.paused ? "Play" : "Pause");
  video.addEventListener("play", follow);
  video.addEventListener("timeupdate", follow);
  track.addEventListener("click", (click) => {
    const { left, width } = track.getBoundingClientRect();
    video.currentTime = (seconds * (click.clientX - left)) / width;
  });
}
