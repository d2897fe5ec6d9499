# Push-T with VQ-BeT. It memorises episodes sooner than a flow, so it is shallower and sees more noise.
extends: [pusht]
policy: {kind: vqbet, steps: 4000, depth: 2, noise: 0.06}
