;;;; Passes over a whole array of any layout. The host supplies the array type `words`, the numbers
;;;; `quarter` and `slice`, and `(at array i)`, the element that is `i`th in C order.

;;; The words fall into groups of four quarters, and a block moves along one slice of each together.
;;; One stream would leave memory half idle, and short ones end before they are fetched ahead.
(defkernelmacro for-own-words ((i count) &body body)
  `(let* ((along (* (long block-idx-x) slice))
          (first (+ (* (/ along quarter) 4 quarter) (rem along quarter) thread-idx-x)))
     (dotimes (pass (/ slice block-dim-x))
       ,@(loop for part below 4
               collect `(let ((,i (+ first (* pass block-dim-x) (* ,part quarter))))
                          (when (< ,i ,count)
                            ,@body))))))

(defkernel copy (void ((source words) (target words) (count long)))
  (for-own-words (i count)
    (set (at target i) (at source i))))

(defkernel clear (void ((target words) (count long)))
  (for-own-words (i count)
    (set (at target i) 0)))
