"""Exact methods for models with continuous states or draws.

`task` makes such a model discrete, with the quadrature rules of `nodes`, and it is then listed and solved like any
other. `solve` joins the parts, `accuracy` judges the answer, and `advice` suggests a grid to a user who gave none.
"""
