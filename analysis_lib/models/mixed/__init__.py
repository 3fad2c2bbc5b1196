"""Linear mixed models: one batched likelihood, for one fit and for ten thousand refits alike.

A formula passes through ``syntax``, ``design``, ``cross_products``, ``likelihood``, ``optimiser``
and ``fit``. The mathematics is in the book's appendix on mixed models.
"""
