;;;; Kernels over the words of an array of any layout. Each block takes a `run` of so many.
;;;; words.py supplies the array type `words`; `(at array i)`, the word that is `i`th in C order;
;;;; and the numbers `row` and `few`. A block is one row wide.

(defkernel copy (void ((source words) (target words) (count long) (run long)))
  (let* ((first (* (long block-idx-x) run))
         (end (min count (+ first run))))
    (do ((i (+ first (* thread-idx-y row) thread-idx-x) (+ i (* block-dim-y row)))) ((>= i end))
      (set (at target i) (at source i)))))

(defkernel folded (uint ((value uint)))
  (return (xor value (shr value 16))))

;;; This is one to one, so that a change to a single word always changes the checksum.
;;; The position is multiplied in two parts, since that spares a multiplication of vectors.
(defkernel mixed (uint ((value uint) (start long) (step uint)))
  (let* ((a (+ value (* (uint start) step) (* (uint thread-idx-x) step)))
         (b (* (folded a) (uint #x7FEB352D))))
    (return (folded (* (xor b (shr b 15)) (uint #x846CA68B))))))

(defkernelmacro add-to-halves (a b start)
  `(progn (incf low (mixed ,a ,start (uint #x9E3779B1)))
          (incf high (mixed ,b ,start (uint #x85EBCA77)))))

;;; A row from each of the array's 16 parts shares one mixing, which would otherwise take longer
;;; than reading them; and fewer streams would leave memory partly idle. Each column gives the two
;;; sums of Fletcher's checksum. Folding brings a float's sign and exponent down to where a factor
;;; spreads them.
(defkernelmacro mix-rows (source start part)
  `(let ((i (+ ,start thread-idx-x)) (a (uint 0)) (b (uint 0)))
     ,@(loop for factor in '(#x85EBCA6B #xC2B2AE35 #x27D4EB2F #x165667B1 #xCC9E2D51 #x1B873593
                             #xED5AD4BB #xAC4C1B51 #x31848BAB #x2C1B3C6D #x297A2D39 #xA812D533
                             #xB278E4AD #x21F0AAAD #xD35A2D97 #x7A35E5C3)
             for k from 0
             collect `(incf a (* (folded (uint (at ,source (+ i (* ,k ,part))))) (uint ,factor)))
             collect `(incf b a))
     (add-to-halves a b ,start)))

;;; `total` gets two halves of 32 bits. A part has an odd number of rows, so that the streams do not
;;; compete for one set of the cache. Words after the last part are mixed singly, as a small array's
;;; are.
(defkernel checksum (void ((source words) (total uint*) (count long) (run long)))
  (let* ((part (if (> count few) (* (logior (- (/ count (* 16 row)) 1) 1) row) (long 0)))
         (first (* (long block-idx-x) (/ run 16)))
         (end (min part (+ first (/ run 16))))
         (low (uint 0))
         (high (uint 0)))
    (do ((start (+ first (* thread-idx-y row)) (+ start (* block-dim-y row)))) ((>= start end))
      (mix-rows source start part))
    (when (= block-idx-x 0)
      (do ((start (+ (* 16 part) (* thread-idx-y row)) (+ start (* block-dim-y row))))
          ((>= start count))
        (when (< (+ start thread-idx-x) count)
          (let ((word (uint (at source (+ start thread-idx-x)))))
            (add-to-halves word word start)))))
    (atomic-add (pointer (aref total 0)) low)
    (atomic-add (pointer (aref total 1)) high)))
