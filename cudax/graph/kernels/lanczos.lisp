;;;; The parts of a step of Lanczos's method, after the product has been put in `following`.
;;;; `word` says which of the loop's words holds a number, or is to hold it.

(defkernelmacro take-away (vector (new) term)
  `(let ((factor (loop-word word))
         (sum 0.0d0))
     (do-rows (row n)
       (let ((,new (- (aref following row) (* factor (aref ,vector row)))))
         (set (aref following row) ,new)
         (incf sum ,term)))
     (leave-partials block-idx-x sum)))

(defkernel take-previous (void ((status double*) (partials double*) (n int) (word int)
                                (previous double*) (member double*) (following double*)))
  (take-away previous (new) (* new (aref member row))))

(defkernel note-entry (void ((status double*) (partials double*) (count int) (word int)))
  (with-totals (sum)
    (set (loop-word word) sum)))

(defkernel take-member (void ((status double*) (partials double*) (n int) (word int)
                              (member double*) (following double*)))
  (take-away member (new) (* new new)))

;;; No step can follow one that overflows, or that leaves nothing.
(defkernel note-coupling (void ((status double*) (partials double*) (count int) (word int)))
  (with-totals (squares)
    (set (loop-word word) (sqrt squares))
    (incf steps-taken 1.0d0)
    (when (or (= squares 0.0d0) (not (finitep squares)))
      (stop-loop))))

(defkernel normalise (void ((status double*) (partials double*) (n int) (word int)
                            (following double*)))
  (unless has-stopped
    (let ((coupling (loop-word word)))
      (do-rows (row n)
        (set (aref following row) (/ (aref following row) coupling))))))

(defkernel add-member (void ((status double*) (partials double*) (n int) (coordinate double)
                             (member double*) (total double*)))
  (do-rows (row n)
    (incf (aref total row) (* coordinate (aref member row)))))
