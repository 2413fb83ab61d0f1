;;;; Moving elements, and rows of `width` items each.

(defkernel keep-rows (void ((n long) (segment long) (keep bool*) (through ulong*)
                            (width long) (rows $item*) (out $item*)))
  (declare (unchecked))
  (let ((next (long 0)))
    (when (< 0 (* warp-in-grid segment) n)
      (set next (long (aref through (- warp-in-grid 1)))))
    (do-segment (i)
      (let ((kept nil))
        (when inside
          (set kept (aref keep i)))
        (let* ((keepers (ballot kept))
               (target (+ next (popc (logand keepers earlier-lanes)))))
          (when kept
            (if (= width 1)
                (set (aref out target) (aref rows i))
                (do ((k (long 0) (+ k 1))) ((>= k width))
                  (set (aref out (+ (* target width) k)) (aref rows (+ (* i width) k))))))
          (set next (+ next (popc keepers))))))))

(defkernel gather-rows (void ((n long) (order uint*) (width long) (rows $item*) (out $item*)))
  (declare (unchecked))
  (do-elements (i)
    (let ((source (long (aref order i))))
      (do ((k (long 0) (+ k 1))) ((>= k width))
        (set (aref out (+ (* i width) k)) (aref rows (+ (* source width) k)))))))

;;; Copies an array of $rank axes and any strides into C order.
(defkernelmacro element-in-c-order (array position)
  (let ((indices (loop repeat $rank collect (gensym))))
    `(let* ((left ,position)
            ,@(loop for axis from (- $rank 1) downto 1
                    append `((,(nth axis indices) (rem left (array-dimension ,array ,axis)))
                             (left (/ left (array-dimension ,array ,axis)))))
            (,(first indices) left))
       (aref ,array ,@indices))))

(defkernel pack (void ((n long) (x (array $item $rank)) (out $item*)))
  (declare (unchecked))
  (do-elements (i)
    (set (aref out i) (element-in-c-order x i))))
