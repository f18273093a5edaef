"""A limit on a rate that allows bursts."""


class TokenBucket:
    """It starts full, and `tokens` never exceeds `burst`. Users subtract what they spend."""

    def __init__(self, tokens_a_second: float, burst: float) -> None:
        self.tokens, self._rate, self._burst = burst, tokens_a_second, burst

    def refill(self, seconds: float) -> None:
        self.tokens = min(self.tokens + seconds * self._rate, self._burst)
