from . import priors as priors
from .prediction import predict as predict
from .providers.builder import provider_model as provider_model
from .providers.card.build import report_card as report_card
from .providers.card.result import ReportCard as ReportCard
from .providers.priors import ProviderPriors as ProviderPriors
from .families.poisson import Poisson as Poisson
