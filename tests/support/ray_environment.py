"""Import this before Ray, which reads the environment once."""

import os
from importlib.util import find_spec

import pytest

from translator_server.cluster.startup import local_environment

os.environ.update(local_environment())

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the 'ray' extra")
