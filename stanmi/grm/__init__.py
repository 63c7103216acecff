from stanmi.grm.model import GRM
