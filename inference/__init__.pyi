from .diagnostics.calibration import Calibration as Calibration
from .diagnostics.calibration import calibrate as calibrate
from .diagnostics.convergence import ConvergenceWarning as ConvergenceWarning
from .diagnostics.convergence import Diagnosis as Diagnosis
from .diagnostics.convergence import diagnose as diagnose
from .sampling.route import sample as sample
