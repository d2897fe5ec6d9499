# Push-T with a diffusion policy. policy.sampler=ddpm samples the same network the other way.
extends: [pusht]
policy: {kind: diffusion, sampler: ddim, sampler_steps: 10}
