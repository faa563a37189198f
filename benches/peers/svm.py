"""LinearSVC on sparse rows, LIBLINEAR's native format. Usage: svm.py C"""

import sys

import numpy as np
from common import measure_min_time, read_array, write_array
from scipy.sparse import csr_matrix
from sklearn.svm import LinearSVC

values, scales, labels = read_array("bytes"), read_array("scales"), read_array("labels")
count = len(labels)
train = csr_matrix(values[:count]).astype(np.float64)
train.data *= np.repeat(scales[:count], np.diff(train.indptr))

svm = LinearSVC(C=float(sys.argv[1]), dual=True, tol=0.1, random_state=0)
_, seconds = measure_min_time(lambda: svm.fit(train, labels))
write_array("predictions", svm.predict(values[count:] * scales[count:, None]))
print(seconds)
