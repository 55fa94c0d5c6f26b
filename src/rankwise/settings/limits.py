"""The largest value of each count that would otherwise hang or fill the memory in silence.

They are the same on every machine, since a sweep's settings are checked before its jobs are sent
to others. Sizes that depend on the machine are checked where they are used, by `check_memory`:
a network's weights, at 16 bytes each, `sample -n`, and a generative model's `model.latent_dim` and
`batch_size`. `data.delay` has its limit of 100,000 in its own setting.
"""

_KEYS_BY_LIMIT = {
    1_024: ("threads", "trainer.devices", "hydra.launcher.workers"),
    10_000: (
        *("attack.restarts", "evaluation.pgd_restarts", "evaluation.rademacher_draws"),
        *("model.inner_steps", "model.denoiser_steps"),
        *("trainer.num_nodes", "evaluation.feature_size"),
    ),
    100_000: ("attack.steps", "evaluation.pgd_steps", "trainer.accumulate_grad_batches"),
    100_000_000: ("data.n_train", "data.n_validation", "data.n_test", "evaluation.fresh_samples"),
    10**12: (
        *("steps", "epochs", "trainer.max_steps", "trainer.max_epochs", "trainer.fast_dev_run"),
        *("model.unroll_steps", "model.autoencoder_steps"),
    ),
}
LIMITS = {key: limit for limit, keys in _KEYS_BY_LIMIT.items() for key in keys}
