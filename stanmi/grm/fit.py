from stanmi.fit import Fit
class GRMFit(Fit):
    def findings(self): return []
