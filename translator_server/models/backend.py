"""The backend that runs models in this process."""

from translator_server.config.schema import Limits, ModelConfig
from translator_server.models.base import Backend
from translator_server.models.loader import Loader
from translator_server.models.local import LocalModel
from translator_server.pipeline.hooks import check_hooks


class LocalBackend(Backend):
    def __init__(self, loader: Loader | None = None) -> None:
        self.loader = loader or Loader()

    def set_limits(self, limits: Limits) -> None:
        self.loader.limits = limits

    def model(self, config: ModelConfig) -> LocalModel:
        return LocalModel(config, self.loader)

    def check(self, config: ModelConfig) -> list[str]:
        return [*self.loader.inspect(config, False).problems, *check_hooks(config)]
