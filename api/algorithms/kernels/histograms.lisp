;;;; Histograms. Values are compared with the edges as the type $word, and tallied as $total.

;;; A difference of integers might overflow.
(defkernelmacro distance (a b)
  (if (eq '$word 'double) `(float (- ,a ,b)) `(- (float ,a) (float ,b))))

;;; The last edge that is at most `value`, bar the very last, or -1 if it is outside them all.
;;; With equal bins, the guess from `scale` is nearly always right.
(defkernel bin-of (int ((value $word) (edges $word*) (bins int) (scale float)))
  (declare (unchecked))
  (unless (<= (aref edges 0) value (aref edges bins))
    (return -1))
  (let ((guess (clamp (int (* (distance value (aref edges 0)) scale)) 0 (- bins 1)))
        (low 0)
        (high (- bins 1)))
    (cond ((< value (aref edges guess)) (set high (- guess 1)))
          ((< value (aref edges (+ guess 1))) (return guess))
          (t (set low guess)))
    (while (< low high)
      (let ((middle (- high (shr (- high low) 1))))
        (if (< value (aref edges middle))
            (set high (- middle 1))
            (set low middle))))
    (return low)))

(defkernelmacro tally-into (tallies)
  `(do ((i (+ (* (long block-idx-x) segment) thread-idx-x) (+ i (* 32 $warps)))
        (end (min n (* (+ (long block-idx-x) 1) segment))))
       ((>= i end))
     (let ((bin (bin-of ($word (aref x i)) edges bins scale)))
       (when (>= bin 0)
         (atomic-add (pointer (aref ,tallies bin)) (if $weighted ($total (aref weights i)) ($total 1)))))))

(defkernel tally (void ((n long) (segment long) (x $item*) (weights $weight*)
                        (edges $word*) (bins int) (scale float) (out $total*)))
  (declare (unchecked))
  (tally-into out))

;;; Each block has its own copy of a few bins.
(defkernel tally-by-block (void ((n long) (segment long) (x $item*) (weights $weight*)
                                 (edges $word*) (bins int) (scale float) (out $total*)))
  (declare (unchecked))
  (with-shared-memory ((own $total *))
    (do ((bin thread-idx-x (+ bin (* 32 $warps)))) ((>= bin bins))
      (set (aref own bin) ($total 0)))
    (syncthreads)
    (tally-into own)
    (syncthreads)
    (do ((bin thread-idx-x (+ bin (* 32 $warps)))) ((>= bin bins))
      (when (/= (aref own bin) ($total 0))
        (atomic-add (pointer (aref out bin)) (aref own bin))))))
