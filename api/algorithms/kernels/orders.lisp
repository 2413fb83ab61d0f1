;;;; What goes before and after a radix sort. An array has three axes here, and a line is its
;;;; elements along the middle one. An order lists positions in the whole array.

;;; Whether `a` sorts before `b`. As in NumPy, NaNs come last, and complex numbers are grouped by
;;; which of their parts are NaN.
(defkernelmacro number-precedes (a b)
  `(or (< ,a ,b) (and (isnan ,b) (not (isnan ,a)))))

(defkernelmacro nan-group (z)
  `(+ (* 2 (int (isnan (realpart ,z)))) (int (isnan (imagpart ,z)))))

(defkernelmacro precedes (a b)
  `(by-kind :integer (is-less ,a ,b)
            :float (number-precedes ,a ,b)
            :complex (cond ((/= (nan-group ,a) (nan-group ,b)) (< (nan-group ,a) (nan-group ,b)))
                           ((number-precedes (realpart ,a) (realpart ,b)) t)
                           ((number-precedes (realpart ,b) (realpart ,a)) nil)
                           (t (number-precedes (imagpart ,a) (imagpart ,b))))))

;;; The result is the element itself, or with $indexed its place in its line.
(defkernelmacro put (at element place)
  `(set (aref out ,at) ,(if $indexed `(long ,place) element)))

;;; Each element counts those of its line that go before it.
(defkernel sort-short-lines (void ((n long) (length long) (inner long) (x $item*) (out $result*)))
  (declare (unchecked))
  (do-elements (i)
    (let* ((place (rem (/ i inner) length))
           (start (- i (* place inner)))
           (own (aref x i))
           (rank (long 0)))
      (dotimes (k length)
        (let ((other (aref x (+ start (* k inner)))))
          (when (if (< k place) (not (precedes own other)) (precedes other own))
            (incf rank))))
      (put (+ start (* rank inner)) own place))))

(defkernel lines-of (void ((n long) (length long) (inner long) (order uint*) (out uint*)))
  (declare (unchecked))
  (do-elements (i)
    (let ((at (aref order i)))
      (set (aref out i) (+ (* (/ at (uint (* length inner))) (uint inner)) (rem at (uint inner)))))))

;;; `order` has each line's positions together.
(defkernel fill-lines (void ((n long) (length long) (inner long) (order uint*)
                             (x $item*) (out $result*)))
  (declare (unchecked))
  (do-elements (i)
    (let* ((row (/ i inner))
           (outer (/ row length))
           (line (+ (* outer inner) (- i (* row inner))))
           (at (long (aref order (+ (* line length) (- row (* outer length)))))))
      (put i (aref x at) (- (/ at inner) (* outer length))))))

;;; The keys by which complex numbers are sorted, from the least significant.
(defkernel imaginary-parts (void ((n long) (x $item*) (out $total*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) (imagpart (aref x i)))))

(defkernel real-parts (void ((n long) (order uint*) (x $item*) (out $total*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) (realpart (aref x (aref order i))))))

(defkernel nan-groups (void ((n long) (order uint*) (x $item*) (out $total*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) ($total (nan-group (aref x (aref order i)))))))
