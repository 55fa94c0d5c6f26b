"""The nested LWGAN (Qiu, Gao and Wang, arXiv 2409.18374): the generator of `rankwise dimension`.

LWGAN learns one latent size, and this learns all at once. In training it draws a rank s at random,
keeps only the first s coordinates, and tells s to the encoder, the generator and the critic. In
LWGAN's terms, A is diag(1, …, 1, 0, …, 0) with s ones, and there is no nuclear norm. One training
so gives the reconstruction error at every rank, and samples and encodes at any of them.

All networks work in the principal components (`frame`). So rotating or rescaling the data changes
nothing, and generated samples lack whatever lies outside those components.

A fourth network, the `denoiser`, pulls each generated or decoded sample onto the data's manifold,
at those scales (`polish`) where its Jacobian keeps as many directions as the dimension. It does so
for up to 32 components, or twice the highest rank, and leaves alone a sample that it would move
more than three times as far as its noise does. `denoising_gains` is the share of the best linear
denoiser's error that it saves, with σ at each of `scales`.
"""
