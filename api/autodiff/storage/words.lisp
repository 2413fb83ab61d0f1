;;;; Kernels over the words of an array of any layout. Each block takes one `run` of them.
;;;; words.py supplies the array type `words`; `(at array i)`, the word that is `i`th in C order;
;;;; and the numbers `row`, `group` and `few`. A block is one row wide, and a group is four rows.

(defkernel copy (void ((source words) (target words) (count long) (run long)))
  (let* ((first (* (long block-idx-x) run))
         (end (min count (+ first run))))
    (do ((i (+ first (* thread-idx-y row) thread-idx-x) (+ i (* block-dim-y row)))) ((>= i end))
      (set (at target i) (at source i)))))

;;; This and `mixed` are one to one, so that a change to a single word always changes the sum.
;;; The shift brings a float's sign and exponent down to where the factor spreads them.
(defkernel stirred (uint ((value uint) (odd-factor uint)))
  (return (* (xor value (shr value 16)) odd-factor)))

;;; The position is multiplied in two parts, since that spares a multiplication of vectors.
(defkernel mixed (uint ((value uint) (start long)))
  (let* ((a (+ value (* (uint start) (uint #x9E3779B1)) (* (uint thread-idx-x) (uint #x9E3779B1))))
         (b (* (xor a (shr a 16)) (uint #x7FEB352D)))
         (c (* (xor b (shr b 15)) (uint #x846CA68B))))
    (return (xor c (shr c 16)))))

;;; A column of four words shares one mixing, which would otherwise take longer than reading them.
(defkernelmacro mix-in-group (sum source start)
  `(let ((i (+ ,start thread-idx-x)))
     (incf ,sum
           (mixed (+ (stirred (uint (at ,source (+ i (* 3 row)))) (uint #x85EBCA6B))
                     (stirred (uint (at ,source (+ i (* 2 row)))) (uint #xC2B2AE35))
                     (stirred (uint (at ,source (+ i row))) (uint #x27D4EB2F))
                     (uint (at ,source i)))
                  ,start))))

;;; A block moves along the four quarters of its run together: one stream leaves memory half idle.
;;; Words beyond the last whole group are mixed singly, as are all of a small array's.
(defkernel checksum (void ((source words) (total uint*) (count long) (run long)))
  (let* ((first (* (long block-idx-x) run))
         (end (min count (+ first run)))
         (grouped (if (> count few) (- end (rem end group)) first))
         (quarter (* (/ (+ (/ (- grouped first) group) 3) 4) group))
         (sum (uint 0)))
    (do ((along (long (* thread-idx-y group)) (+ along (* block-dim-y group)))) ((>= along quarter))
      (dotimes (part 4)
        (let ((start (+ first along (* part quarter))))
          (when (< start grouped)
            (mix-in-group sum source start)))))
    (do ((start (+ grouped (* thread-idx-y row)) (+ start (* block-dim-y row)))) ((>= start end))
      (when (< (+ start thread-idx-x) end)
        (incf sum (mixed (uint (at source (+ start thread-idx-x))) start))))
    (atomic-add (pointer (aref total 0)) sum)))
