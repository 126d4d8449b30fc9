"""Arguments: the decoder that nilearn_fit.py saved, and a scan."""

import pickle
import sys
from pathlib import Path

print(pickle.loads(Path(sys.argv[1]).read_bytes()).predict([sys.argv[2]]))
