;;;; Gradient noise, after Perlin: each corner of a cell of the integer lattice has a random slope,
;;;; and a quintic blends the corners' planes. api/program/noise.py has the same in plain Python.

;;; A bijection of 32 bits in which each bit of the input changes each of the output.
(defkernel %noise-mix (uint ((x uint)))
  (set x (* (xor x (shr x 16)) (uint #x7FEB352D)))
  (set x (* (xor x (shr x 15)) (uint #x846CA68B)))
  (return (xor x (shr x 16))))

;;; The lattice repeats every 2^32 cells.
(defkernel %noise-cell (uint ((whole real)))
  (when (>= (abs whole) 2147483648.0) ; apart, since few processors make longs of a whole vector
    (return (uint (long whole))))
  (return (uint (int whole))))

;;; One byte of a corner's hash for each axis, spread evenly over -1 to 1.
(defkernel %noise-slope (real ((hash uint) (axis int)))
  (return (* (- (real (int (logand (shr hash (* 8 axis)) (uint 255)))) 127.5) (/ 127.5))))

;;; No slopes could make more than half the number of axes, which the result is divided by.
(defkernelmacro %noise (&rest coordinates)
  (let ((axes (loop for x in coordinates
                    collect (list x (gensym "cell") (gensym "offset") (gensym "weight")))))
    (labels ((blend (left hash offsets)
               (if (null left)
                   `(+ ,@(loop for offset in (reverse offsets) for axis from 0
                               collect `(* (%noise-slope ,hash ,axis) ,offset)))
                   (destructuring-bind (x cell offset weight) (first left)
                     (with-gensyms (lower upper low high)
                       `(let* ((,lower (%noise-mix (+ ,hash ,cell)))
                               (,upper (%noise-mix (+ ,hash ,cell 1)))
                               (,low ,(blend (rest left) lower (cons offset offsets)))
                               (,high ,(blend (rest left) upper (cons `(- ,offset 1) offsets))))
                          (+ ,low (* ,weight (- ,high ,low)))))))))
      `(let* ((start (%noise-mix (+ (%noise-mix (+ (uint seed) (uint #x9E3779B9)))
                                    (uint (shr seed 32)))))
              ,@(loop for (x cell offset weight) in axes
                      append `((,cell (%noise-cell (ffloor ,x)))
                               (,offset (- ,x (ffloor ,x)))
                               (,weight (* ,offset ,offset ,offset
                                           (+ 10 (* ,offset (- (* 6 ,offset) 15))))))))
         (* ,(/ 2.0 (length axes)) ,(blend axes 'start nil))))))

(defkernel %noise-1 (real ((seed ulong) (x real)))
  (return (%noise x)))

(defkernel %noise-2 (real ((seed ulong) (x real) (y real)))
  (return (%noise x y)))

(defkernel %noise-3 (real ((seed ulong) (x real) (y real) (z real)))
  (return (%noise x y z)))

(defkernel %noise-4 (real ((seed ulong) (x real) (y real) (z real) (w real)))
  (return (%noise x y z w)))
