;;;; The parts of the core language that are written in the language itself.

(defkernelmacro double-to-int-rn (x)
  `(round (double ,x)))

(defkernel-symbol-macro %lane-id (lane-id))

;;; The cross product.

(defkernelmacro %cross-product (type a b)
  (flet ((minor (i j)
           (let ((first (symbolicate type '- i))
                 (second (symbolicate type '- j)))
             `(- (* (,first ,a) (,second ,b)) (* (,second ,a) (,first ,b))))))
    `(,type ,(minor 'y 'z) ,(minor 'z 'x) ,(minor 'x 'y))))

(defkernel %cross-int3 (int3 ((a int3) (b int3)))
  (return (%cross-product int3 a b)))

(defkernel %cross-float3 (float3 ((a float3) (b float3)))
  (return (%cross-product float3 a b)))

(defkernel %cross-double3 (double3 ((a double3) (b double3)))
  (return (%cross-product double3 a b)))

;;; An integer to an integer power. A negative power truncates, as integer division does.

(defkernel %integer-power-number (number ((base number) (power number)))
  (let ((result (number 1)))
    (when (< power 0)
      (return (if (= (abs base) 1) (if (oddp power) base result) 0)))
    (while (> power 0)
      (when (oddp power)
        (set result (* result base)))
      (set power (shr power 1))
      (when (> power 0)
        (set base (* base base))))
    (return result)))

;;; Python's floor division of floats, which agrees with mod where flooring a / b would not.

(defkernel %floor-quotient-real (real ((a real) (b real)))
  (let ((left (rem a b)))
    (return (if (= b 0)
                (/ a b)
                (- (fround (/ (- a left) b))
                   (if (and (/= left 0) (/= (< left 0) (< b 0))) 1 0))))))
