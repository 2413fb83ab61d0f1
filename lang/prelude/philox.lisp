;;;; Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
;;;; easy as 1, 2, 3"). api/program/random_numbers.py has the same in plain Python.
;;;; A draw takes a state and gives the next, which holds the drawn bits in `low` and `high`. Since
;;;; nothing goes through a pointer, the state stays in registers, under derivatives too.

(defstruct %philox
  (counter ulong)
  (w0 uint) (w1 uint) (w2 uint) (w3 uint) (left int) ; the words of a block that are yet unused
  (low uint) (high uint)
  (spare-low uint) (spare-high uint) (spare-words int)) ; the second of two normal numbers

;;; What a kernel holds. Its generic field makes it an object, which every holder shares.
(defstruct random-state (seed ulong) (stream ulong) (philox auto))

(defkernel %philox-start (%philox ((counter ulong)))
  (return (%philox counter 0 0 0 0 0 0 0 0 0 0)))

(defkernelmacro %with-philox-fields (&body body)
  `(symbol-macrolet ,(loop for field in '(counter w0 w1 w2 w3 left low high
                                          spare-low spare-high spare-words)
                           collect `(,field (,(symbolicate '%philox- field) state)))
     ,@body
     (return state)))

(defkernelmacro %low-word (x)
  `(logand ,x (ulong #xFFFFFFFF)))

(defkernelmacro %joined-words (low high)
  `(logior (ulong ,low) (shl (ulong ,high) 32)))

;;; Words stand in 64 bits throughout, which spares a CPU shuffling its lanes round each product.
(defkernel %philox-refill (%philox ((seed ulong) (stream ulong) (state %philox)))
  (%with-philox-fields
    (let ((a counter) (b (shr counter 32)) (c stream) (d (shr stream 32)))
      (dotimes (turn 10)
        (declare (unroll))
        (let ((first (* (%low-word a) (ulong #xD2511F53)))
              (second (* (%low-word c) (ulong #xCD9E8D57))))
          (set a (xor (shr second 32) b (+ seed (* (ulong turn) (ulong #x9E3779B9))))
               b second
               c (xor (shr first 32) d (+ (shr seed 32) (* (ulong turn) (ulong #xBB67AE85))))
               d first)))
      (set w0 (uint a) w1 (uint b) w2 (uint c) w3 (uint d) left 4)
      (incf counter))))

(defkernel %philox-32 (%philox ((seed ulong) (stream ulong) (state %philox)))
  (%with-philox-fields
    (when (= left 0)
      (set state (%philox-refill seed stream state)))
    (set low w0 w0 w1 w1 w2 w2 w3)
    (decf left)))

;;; Both words come from one block, so an odd one at the end of the last is dropped.
(defkernel %philox-64 (%philox ((seed ulong) (stream ulong) (state %philox)))
  (%with-philox-fields
    (when (< left 2)
      (set state (%philox-refill seed stream state)))
    (set low w0 high w1 w0 w2 w1 w3)
    (decf left 2)))

(defkernel %drawn-ulong (ulong ((state %philox)))
  (return (%joined-words (%philox-low state) (%philox-high state))))

;;; An integer from 0 to `last`, by Lemire's method: the high half of a product, drawn again in the
;;; few cases that would favour some results.
(defkernel %philox-integer (%philox ((seed ulong) (stream ulong) (state %philox) (last ulong)))
  (%with-philox-fields
    (let ((count (+ last 1)) (result (ulong 0)) (is-fair nil))
      (if (<= last #xFFFFFFFF)
          (while (not is-fair)
            (set state (%philox-32 seed stream state))
            (let ((product (+ (* (ulong low) (%low-word last)) (ulong low))))
              (set result (shr product 32)
                   is-fair (>= (uint product) (uint count)))
              (unless is-fair
                (set is-fair (>= (uint product) (rem (- (uint count)) (uint count)))))))
          (while (not is-fair)
            (set state (%philox-64 seed stream state))
            (let ((bits (%drawn-ulong state)))
              (set result (if (= count 0) bits (mul-hi bits count))
                   is-fair (>= (* bits count) count))
              (unless is-fair
                (set is-fair (>= (* bits count) (rem (- count) count)))))))
      (set low (uint result) high (uint (shr result 32))))))

;;; Multiples of 2^-24 or 2^-53, from 0 and below 1.
(defkernel %drawn-uniform-float (float ((state %philox)))
  (return (* (float (int (shr (%philox-low state) 8))) (/ 16777216.0))))

(defkernel %drawn-uniform-double (double ((state %philox)))
  (return (+ (* (double (int (shr (%philox-high state) 5))) (/ 134217728.0d0))
             (* (double (int (shr (%philox-low state) 6))) (/ 9007199254740992.0d0)))))

;;; A float is finer near 0, where the tail comes from, so it takes 31 bits here.
(defkernel %drawn-exponential-float (float ((state %philox)))
  (return (abs (log (* (+ (float (int (shr (%philox-low state) 1))) 0.5) (/ 2147483648.0))))))

(defkernel %drawn-exponential-double (double ((state %philox)))
  (return (abs (log (- 1 (%drawn-uniform-double state))))))

;;; Box and Muller's method has no loop that lanes would leave at different times.
(defkernel %philox-normal-float (%philox ((seed ulong) (stream ulong) (state %philox)))
  (%with-philox-fields
    (when (= spare-words 1)
      (set low spare-low spare-words 0)
      (return state))
    (set state (%philox-64 seed stream state))
    (let ((radius (sqrt (* 2 (%drawn-exponential-float state)))))
      (set low high)
      (let ((angle (* (* 2 pi) (%drawn-uniform-float state))))
        (set low (float-as-uint (* radius (cos angle)))
             spare-low (float-as-uint (* radius (sin angle)))
             spare-words 1)))))

(defkernel %philox-normal-double (%philox ((seed ulong) (stream ulong) (state %philox)))
  (%with-philox-fields
    (when (= spare-words 2)
      (set low spare-low high spare-high spare-words 0)
      (return state))
    (set state (%philox-refill seed stream state))
    (set low w0 high w1 left 0)
    (let ((radius (sqrt (* 2 (%drawn-exponential-double state)))))
      (set low w2 high w3)
      (let* ((angle (* (* 2 pi) (%drawn-uniform-double state)))
             (first (double-as-long (* radius (cos angle))))
             (second (double-as-long (* radius (sin angle)))))
        (set low (uint first) high (uint (shr first 32))
             spare-low (uint second) spare-high (uint (shr second 32))
             spare-words 2)))))

(defkernel %drawn-normal-float (float ((state %philox)))
  (return (uint-as-float (%philox-low state))))

(defkernel %drawn-normal-double (double ((state %philox)))
  (return (long-as-double (long (%drawn-ulong state)))))
