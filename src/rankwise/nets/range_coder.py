"""A range coder for yes-or-no answers, which fixes the bytes of `network.bin` for good.

The coder narrows an interval `[low, low + width)` of 64-bit numbers to the part that each answer
takes. Whenever the width falls below 2³², the top 32 bits leave as one word. Stored files depend
on every rounding here, so none may change.
"""

from collections.abc import Sequence

WORD_BITS = 32
WORD = 1 << WORD_BITS
STATE = WORD * WORD
PROBABILITY_BITS = 24
CERTAIN = 1 << PROBABILITY_BITS


def _share_of_no(probability_of_yes: float) -> int:
    """Return the part of `CERTAIN` that the answer no takes. Each answer gets at least 1."""
    return int((1.0 - probability_of_yes) * (CERTAIN - 2)) + 1


class RangeEncoder:
    """Compresses yes-or-no answers with known probabilities into 32-bit words."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._low, self._width = 0, STATE - 1

    def code(self, answer: bool, probability_of_yes: float) -> bool:
        """Encode one yes-or-no `answer`, given the probability of yes, and return it unchanged."""
        unit, no = self._width >> PROBABILITY_BITS, _share_of_no(probability_of_yes)
        if answer:
            self._raise_low(unit * no)
        self._width = unit * (CERTAIN - no if answer else no)
        if self._width < WORD:
            word, rest = divmod(self._low, WORD)
            self._words.append(word)
            self._low, self._width = rest * WORD, self._width * WORD
        return answer

    def finish(self) -> list[int]:
        """End the code and return all its words, which decode alike whatever words follow."""
        end = (self._low + self._width) % STATE
        self._raise_low(WORD - 1)
        last = self._low // WORD
        return [*self._words, last, 0] if last == end // WORD else [*self._words, last]

    def _raise_low(self, amount: int) -> None:
        """Add to the interval's lower end, and carry into the words that have left."""
        carry, self._low = divmod(self._low + amount, STATE)
        at = len(self._words)
        while carry:
            at -= 1
            carry, self._words[at] = divmod(self._words[at] + 1, WORD)


class RangeDecoder:
    """Reads back the answers that a `RangeEncoder` wrote, given the same probabilities."""

    def __init__(self, words: Sequence[int]) -> None:
        self._words = iter([*words, 0])  # it reads one word ahead of the encoder's last
        self._offset = self._next_word() * WORD + self._next_word()
        """How far the coded point lies above the interval's lower end."""
        self._width = STATE - 1

    def code(self, answer: bool, probability_of_yes: float) -> bool:
        """Decode and return the next answer. `answer` is ignored, and only mirrors the encoder's.

        Raises `EOFError` where the words hold no further answer, as damaged ones may not.
        """
        unit, no = self._width >> PROBABILITY_BITS, _share_of_no(probability_of_yes)
        if self._offset >= unit * CERTAIN:
            raise EOFError
        answer = self._offset >= unit * no
        if answer:
            self._offset -= unit * no
        self._width = unit * (CERTAIN - no if answer else no)
        if self._width < WORD:
            self._offset, self._width = self._offset * WORD + self._next_word(), self._width * WORD
        return answer

    def _next_word(self) -> int:
        """Take the next word of the code, or raise `EOFError` at its end."""
        if (word := next(self._words, None)) is None:
            raise EOFError
        return word
