;;;; Runs of equal elements in a sorted array.

(defkernel mark-firsts (void ((n long) (x $item*) (out bool*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) (or (= i 0) (not (is-same (aref x i) (aref x (- i 1))))))))

;;; `runs` counts the runs up to each element. `starts` gets one more element than there are runs.
(defkernel find-starts (void ((n long) (firsts bool*) (runs uint*) (starts uint*)))
  (declare (unchecked))
  (do-elements (i)
    (when (aref firsts i)
      (set (aref starts (- (aref runs i) (uint 1))) (uint i)))
    (when (= i (- n 1))
      (set (aref starts (aref runs i)) (uint n)))))

(defkernel take-firsts (void ((n long) (starts uint*) (x $item*) (out $result*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) ($result (aref x (aref starts i))))))

(defkernel measure-runs (void ((n long) (starts uint*) (out long*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) (- (aref starts (+ i 1)) (aref starts i)))))

(defkernel number-by-run (void ((n long) (runs uint*) (order uint*) (out long*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out (aref order i)) (- (aref runs i) (uint 1)))))
