"""Leave-one-subject-out nested evaluation and a final fit. Arguments: the table, and the decoder's file."""

import pickle
import sys
from pathlib import Path

import pandas as pd
from nilearn.decoding import DecoderRegressor
from nilearn.image import concat_imgs, index_img
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut

path = Path(sys.argv[1])
table = pd.read_csv(path)
scans = concat_imgs([path.with_name(name) for name in table.file])
y, subjects = table.rate.to_numpy(), table.subject.to_numpy()
decoder = DecoderRegressor(mask=path.with_name("mask.nii.gz"), cv=LeaveOneGroupOut())
predicted = y.copy()
for train, test in LeaveOneGroupOut().split(y, groups=subjects):
    decoder.fit(index_img(scans, train), y[train], groups=subjects[train])
    predicted[test] = decoder.predict(index_img(scans, test))
Path(sys.argv[2]).write_bytes(pickle.dumps(decoder.fit(scans, y, groups=subjects)))
print(f"{r2_score(y, predicted):.3f}")
