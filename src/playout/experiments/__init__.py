"""The verbs that run policies and methods on a problem."""
