"""From trained networks to samples: a fitted prior before G, and the data's own form after it.

Training pushes the codes of real data towards the normal prior, but never quite there, and a code
from the gaps decodes to a sample that is neither one thing nor another. So `model.prior=fitted`
draws codes from a mixture of Gaussians that is fitted to the training codes, within the model's
rank. Each class gets a mixture of its own.

All of it is fitted once, when training ends, and stored in the checkpoint as `facts["fitted"]`.
"""

from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rankwise.errors import InputError
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.sampling.corrected_pca import CorrectedPca
from rankwise.models.generative.sampling.tones import apply_tones
from rankwise.models.generative.tables import Columns, draw_table
from rankwise.ops.mixture import Mixture

if TYPE_CHECKING:
    from rankwise.data.files import Layout

MOST_ROUNDS, SPARE_ROWS = 50, 100


class Sampler(LatentModel):
    """A trained model that draws samples with the prior and the forms that were `fitted` for it.

    Encoding and decoding stay the networks' own, unless a `CorrectedPca` was fitted in their place.
    """

    def __init__(self, model: LatentModel, fitted: dict[str, Any], layout: "Layout | None") -> None:
        if "corrected_pca" in fitted:
            model = CorrectedPca.from_plain(fitted["corrected_pca"], model.rank)
        self.model, self.fitted, self.layout = model, fitted, layout
        self.rank, self.shape, self.device = model.rank, model.shape, model.device
        self.has_encoder, self.refines = model.has_encoder, model.refines
        at_its_rank = fitted.get("rank") == model.rank
        self.prior = Mixture(*fitted["prior"]) if at_its_rank and fitted.get("prior") else None
        self.classes: dict[str, Any] = fitted.get("classes", {}) if at_its_rank else {}

    def encode(self, x: Tensor) -> Tensor:
        """Map samples to their coordinates, as the wrapped model does."""
        return self.model.encode(x)

    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """Map coordinates to samples as the wrapped model does, with no fitted form."""
        return self.model.decode(coordinates, stream)

    def latents(self, coordinates: Tensor) -> Tensor:
        """Map coordinates to the networks' own latent codes, as the wrapped model does."""
        return self.model.latents(coordinates)

    def refined(self, x: Tensor, stream: torch.Generator, same_noise: bool = False) -> Tensor:
        """Add detail to decoded samples, as the wrapped model does."""
        return self.model.refined(x, stream, same_noise) if self.refines else x

    def without_refiner(self) -> "Sampler":
        """The sampler that the same run would have with `model.refine=false`."""
        plain = copy(self)
        plain.refines = False
        return plain

    def sample(self, n: int, stream: torch.Generator, label: str | None = None) -> Tensor:
        """Draw `n` samples in the networks' prepared units, of the class `label` if given."""
        if self.layout and "limits" in self.fitted:
            rows = self.rows(n, stream, label)
            features = np.column_stack([rows[name] for name in self.layout.names])
            return torch.from_numpy(self.layout.from_numbers(features))
        x = self.refined(self.decode(self.codes(n, stream, label)[0], stream), stream)
        toned = "tones" in self.fitted and not self.refines
        return apply_tones(x, self.fitted["tones"]) if toned else x

    def rows(self, n: int, stream: torch.Generator, label: str | None = None) -> Columns:
        """Draw `n` rows of a table, as columns by name and in the user's units."""
        assert self.layout is not None
        if "table" in self.fitted:
            return self._rows_within_rules(n, stream, label)
        guides = self.guides_of(self.codes(n, stream, label)[0], stream)
        if "limits" in self.fitted:
            guides = guides.clip(*self.fitted["limits"].numpy())
        return dict(zip(self.layout.names, guides.T, strict=True))

    def guides_of(self, codes: Tensor, stream: torch.Generator) -> np.ndarray:
        """Decode `codes`, with any fitted noise on them, into raw rows in the user's units.

        These are the guides from which a table's columns are then drawn.
        """
        assert self.layout is not None
        if noise := self.fitted.get("code_noise"):
            codes = codes + noise * torch.randn(codes.shape, generator=stream)
        return self.layout.restore(self.decode(codes, stream)).astype(np.float64)

    def codes(
        self, n: int, stream: torch.Generator, label: str | None = None
    ) -> tuple[Tensor, np.ndarray | None]:
        """Draw (n, rank) coordinates from the prior, or from that of the class `label`.

        Also returns each one's class, or None if no classes were drawn. Where the label is
        generated too, each sample's class is drawn before its code.
        """
        if label is None and not (self.prior and self.classes and self.fitted.get("label")):
            return (self.prior or self.model).draw(n, stream), None
        names = list(self.classes) if label is None else [self._class_name(label)]
        counts = torch.tensor([float(self.classes[name]["count"]) for name in names])
        chosen = torch.multinomial(counts, n, replacement=True, generator=stream)
        codes = torch.empty(n, self.rank)
        for k in chosen.unique().tolist():
            prior = Mixture(*self.classes[names[k]]["prior"])
            codes[chosen == k] = prior.draw(int((chosen == k).sum()), stream)
        return codes, np.array(names, object)[chosen.numpy()]

    def _rows_within_rules(self, n: int, stream: torch.Generator, label: str | None) -> Columns:
        """Draw whole rows until `n` of them obey all the rules of the real ones."""
        rounds: list[Columns] = []
        missing = n
        while missing > 0:
            if len(rounds) == MOST_ROUNDS:
                raise InputError("Hardly any generated row obeys the table's rules. Train longer.")
            codes, labels = self.codes(2 * missing + SPARE_ROWS if rounds else n, stream, label)
            guides = self.guides_of(codes, stream)
            rounds.append(draw_table(self.fitted["table"], guides, labels, numpy_rng(stream)))
            missing -= len(next(iter(rounds[-1].values())))
        return {name: np.concatenate([each[name] for each in rounds])[:n] for name in rounds[0]}

    def _class_name(self, label: str) -> str:
        """The stored name of the class `label`. One that the run cannot draw is refused."""
        from rankwise.data.files.phrases import listing
        from rankwise.data.files.preparing.roles import spelled_label

        if not self.classes:
            raise InputError(f"This run cannot draw one class, because {self._why_no_classes()}")
        if (name := spelled_label(label)) not in self.classes:
            raise InputError(f"There is no class {label}. Choose from {listing([*self.classes])}.")
        return name

    def _why_no_classes(self) -> str:
        """The end of a sentence that says why this run cannot draw a single class."""
        if not self.has_encoder:
            return "its model has no encoder."
        if self.fitted.get("classes"):
            return f"its classes were fitted at rank {self.fitted['rank']}, and not at {self.rank}."
        if not self.fitted:
            return "it stored no classes. Train a new run on labelled data."
        return "its data has no label with at most 100 classes. data.label names a table's."


def numpy_rng(stream: torch.Generator) -> np.random.Generator:
    """A NumPy generator that is seeded by the next draw from a torch one."""
    return np.random.default_rng(int(torch.randint(2**62, (), generator=stream)))
