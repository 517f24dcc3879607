from . import zoo as zoo
from .engine.distribution import Distribution as Distribution
from .engine.random import Random as Random
from .errors import InterpretedWarning as InterpretedWarning
from .errors import ModelError as ModelError
from .errors import PlayoutError as PlayoutError
from .problems.model import Model as Model
from .problems.table import Table as Table
