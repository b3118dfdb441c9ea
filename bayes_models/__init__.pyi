from . import priors as priors
from .prediction import predict as predict
from .providers.builder import provider_model as provider_model
from .providers.priors import ProviderPriors as ProviderPriors
