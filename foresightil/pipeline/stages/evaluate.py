from foresightil.bundle.checkpoint import METRICS
from foresightil.bundle.publication import Results
from foresightil.control.controller import Controller
from foresightil.evaluation.closed_loop import closed_loop
from foresightil.evaluation.comparison import run_modes, summarise
from foresightil.evaluation.runs import RUNS, Runs, run_fractions
from foresightil.evaluation.video import write_comparison_video
from foresightil.files import replacing_folder, write_json
from foresightil.pipeline.history import RESULTS, History
from foresightil.pipeline.stage import Stage


def run(stage: Stage) -> None:
    settings, summary = stage.settings, {}
    with replacing_folder(stage.output("reports/evaluation")) as draft:
        if settings.simulator:
            controller = Controller.from_pretrained(stage.input("bundle"), device=settings.device)
            with closed_loop(settings.simulator, stage.resources.simulators) as loop:
                runs = run_modes(loop, controller.decider, settings.evaluation)
                others = run_fractions(loop, controller, [each.start for each in runs["policy"]], settings.evaluation)
            write_comparison_video(draft / "rollout.mp4", settings.simulator, runs)
            (draft / RUNS).write_bytes(Runs.keeping(runs, controller.fraction, others).encoded())
            summary, starts = summarise(runs), settings.evaluation.model_dump(include={"episodes", "seed"})
            results = Results(bundle=controller.bundle.id, simulator=settings.simulator, modes=summary, **starts)
            (draft / RESULTS).write_bytes(results.encoded())
            History(stage.workspace).keep_results(results)
        write_json(draft / METRICS, summary)
