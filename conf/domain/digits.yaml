# 28 × 28 grey images.
