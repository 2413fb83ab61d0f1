;;;; One step of a sum, a minimum or a maximum along the middle axis of three.
;;;; With $indexed each value travels with its place along that axis. The first step, which
;;;; has no places to read, is told `is-first`.

(defkernelmacro if-summing (then otherwise)
  (if (eq '$operation 'sum) then otherwise))

(defkernelmacro is-better (a b)
  (if (eq '$operation 'min) `(is-less ,a ,b) `(is-less ,b ,a)))

;;; A NaN beats any number, and of equals the first wins.
(defkernelmacro combine (other other-place)
  `(if-summing
    (set value (+ value ,other))
    (let ((other ,other)
          (other-place ,other-place))
      (when (or (and (not (is-nan value)) (or (is-nan other) (is-better other value)))
                (and $indexed (is-same other value) (< other-place place)))
        (set value other place other-place)))))

(defkernelmacro place-of (at k)
  `(if (or (not $indexed) is-first) ,k (aref places ,at)))

(defkernelmacro take (at k)
  `(combine ($total (aref x ,at)) (place-of ,at ,k)))

;;; A minimum or a maximum has no identity, but may see one of its elements twice.
(defkernelmacro with-result ((at k) &body body)
  `(let ((value (if-summing ($total 0) ($total (aref x ,at))))
         (place (place-of ,at ,k)))
     ,@body))

(defkernelmacro put (at)
  `(progn (set (aref out ,at) ($result value))
          (when $indexed
            (set (aref places-out ,at) place))))

;;; A GPU needs several loads under way at once. The order of the additions is the same.
(defkernel-symbol-macro batch (if (= $warps 1) 32 256))

;;; The last axis has one element. A warp takes one of the `parts` segments of a row.
(defkernel reduce-rows (void ((n long) (length long) (parts long) (is-first bool)
                              (x $item*) (places long*) (out $result*) (places-out long*)))
  (declare (unchecked))
  (when (< warp-in-grid n)
    (let* ((first (* (rem warp-in-grid parts) $segment))
           (count (int (min $segment (- length first))))
           (start (+ (* (/ warp-in-grid parts) length) first))
           (whole (logand count (- batch))))
      (with-result (start first)
        (do ((row 0 (+ row batch))) ((>= row whole))
          (let ((k (+ (long row) lane)))
            (unrolled (step (/ batch 32))
              (take (+ start k (* 32 step)) (+ first k (* 32 step))))))
        (do ((row whole (+ row 32))) ((>= row count))
          (when (< (+ row lane) count)
            (take (+ start row lane) (+ first row lane))))
        (unrolled (step 5)
          (combine (shfl-xor value (shl 1 step)) (if $indexed (shfl-xor place (shl 1 step)) place)))
        (when (= lane 0)
          (put warp-in-grid))))))

;;; A thread takes every `across`-th element of a stretch of one column, so that neighbouring
;;; threads read neighbouring elements however short the last axis is.
(defkernel reduce-columns (void ((n long) (length long) (inner long) (parts long) (across long)
                                 (stretch long) (is-first bool)
                                 (x $item*) (places long*) (out $result*) (places-out long*)))
  (declare (unchecked))
  (do-elements (i)
    (let* ((line (/ i inner))
           (outer (/ line parts))
           (part (- line (* outer parts)))
           (begin (* (/ part across) stretch))
           (first (+ begin (rem part across)))
           (end (min length (+ begin stretch)))
           (start (+ (* (- (* outer length) line) inner) i)))
      (with-result ((+ start (* first inner)) first)
        (do ((k first (+ k across))) ((>= k end))
          (take (+ start (* k inner)) k))
        (put i)))))

;;; Never launched: reverse mode derives this in place of the steps of a whole sum.
(defkernel add-each (void ((n long) (x $item*) (out $result*)))
  (declare (unchecked))
  (do-elements (i)
    (atomic-add (pointer (aref out 0)) ($result (aref x i)))))
