;;;; What the library's kernels share. This file is read before each of the others.
;;;; Words that start with a dollar sign are types or constants, filled in before a file is read.
;;;; The callers size every array, and no index comes from the user, so a GPU need not check any.

(defkernel-symbol-macro lane (if (= $warps 1) thread-idx-x (logand thread-idx-x 31)))
(defkernel-symbol-macro warp (if (= $warps 1) 0 (shr thread-idx-x 5)))
(defkernel-symbol-macro earlier-lanes (- (shl (uint 1) lane) (uint 1)))
(defkernel-symbol-macro warp-in-grid (+ (* (long block-idx-x) $warps) warp))

;;; A thread for each of `n` elements.
(defkernelmacro do-elements ((index) &body body)
  `(let ((,index (+ (* (long block-idx-x) (* 32 $warps)) thread-idx-x)))
     (when (< ,index n)
       ,@body)))

;;; A warp works through its own segment of `n` elements, 32 at a time. All lanes run the body
;;; together, and `inside` is false for those past the end of the data.
(defkernelmacro do-segment ((index) &body body)
  `(let* ((start (* warp-in-grid segment))
          (end (min n (+ start segment))))
     (do ((row start (+ row 32))) ((>= row end))
       (let* ((,index (+ row lane))
              (inside (< ,index end)))
         ,@body))))

(defkernelmacro unrolled ((index count) &body body)
  `(dotimes (,index ,count)
     (declare (unroll))
     ,@body))

;;; The inclusive scan of a variable over a whole warp, in place.
(defkernelmacro scan-warp (variable)
  `(progn ,@(mapcar (lambda (distance)
                      `(let ((other (shfl-up ,variable ,distance)))
                         (when (>= lane ,distance)
                           (set ,variable (+ other ,variable)))))
                    '(1 2 4 8 16))))

;;; The block's place in the order in which blocks started. It may wait for those before it,
;;; since on a device with forward progress they are running. This is also a barrier.
(defkernelmacro take-ticket (counter)
  `(with-shared-memory ((ticket int))
     (when (= thread-idx-x 0)
       (set ticket (if (= grid-dim-x 1) 0 (int (atomic-add (pointer ,counter) (ulong 1))))))
     (syncthreads)
     ticket))

;;; Comparisons of items. Complex numbers are ordered by their real parts first.

(defkernelmacro by-kind (&key integer float complex)
  (case '$item
    ((half bfloat16 float double) float)
    ((complex64 complex128) complex)
    (t integer)))

(defkernelmacro widened (a)
  (if (eq '$item 'bool) `(int ,a) a))

(defkernelmacro is-nan (a)
  `(by-kind :integer nil :float (isnan ,a) :complex (or (isnan (realpart ,a)) (isnan (imagpart ,a)))))

(defkernelmacro is-less (a b)
  `(by-kind :integer (< (widened ,a) (widened ,b))
            :float (< ,a ,b)
            :complex (or (< (realpart ,a) (realpart ,b))
                         (and (= (realpart ,a) (realpart ,b)) (< (imagpart ,a) (imagpart ,b))))))

;;; Whether they are equal, or both NaN.
(defkernelmacro is-same (a b)
  `(or (= (widened ,a) (widened ,b)) (and (is-nan ,a) (is-nan ,b))))

(defkernel clear (void ((n long) (out $item*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) ($item 0))))

(defkernel convert (void ((n long) (x $item*) (out $total*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) ($total (aref x i)))))
