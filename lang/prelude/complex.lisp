;;;; Complex arithmetic. The inverse functions follow Kahan, "Branch cuts for complex elementary
;;;; functions": on a cut, the sign of a zero says from which side it is approached.
;;;; A formula that treats zeros or signs apart declares its derivative.

(defkernelmacro %by-precision (single double)
  `(if (= (real 1d-100) 0) (real ,single) (real ,double)))

(defkernel-symbol-macro %nearly-overflows (%by-precision 4d37 2d307))
(defkernel-symbol-macro %exp-nearly-overflows (%by-precision 88 709))
(defkernel-symbol-macro %log-of-two 0.6931471805599453)

(defkernelmacro %with-parts ((a b z) &body body)
  `(let ((,a (realpart ,z)) (,b (imagpart ,z))) ,@body))

(defkernelmacro %swapped (z)
  `(%with-parts (a b ,z) (complex b a)))

(defkernel %complex-add (real-complex ((z real-complex) (w real-complex)))
  (return (complex (+ (realpart z) (realpart w)) (+ (imagpart z) (imagpart w)))))

(defkernel %complex-subtract (real-complex ((z real-complex) (w real-complex)))
  (return (complex (- (realpart z) (realpart w)) (- (imagpart z) (imagpart w)))))

(defkernel %complex-negate (real-complex ((z real-complex)))
  (return (complex (- (realpart z)) (- (imagpart z)))))

(defkernel %complex-multiply (real-complex ((z real-complex) (w real-complex)))
  (return (complex (- (* (realpart z) (realpart w)) (* (imagpart z) (imagpart w)))
                   (+ (* (realpart z) (imagpart w)) (* (imagpart z) (realpart w))))))

(defkernel %complex-narrow (complex64 ((z complex128)))
  (return (complex (float (realpart z)) (float (imagpart z)))))

(defkernel %complex-widen (complex128 ((z complex64)))
  (return (complex (double (realpart z)) (double (imagpart z)))))

;;; Smith's method, on operands that are scaled away from both ends of the range.
(defkernel %complex-divide (real-complex ((z real-complex) (w real-complex)))
  (let* ((above (max (abs (realpart z)) (abs (imagpart z))))
         (below (max (abs (realpart w)) (abs (imagpart w))))
         (scale (cond ((> (max above below) %nearly-overflows) 0.5)
                      ((and (< (min above below) (%by-precision 1d-30 1d-290))
                            (< (max above below) (%by-precision 1d28 1d288)))
                       (%by-precision 16777216d0 9007199254740992d0))
                      (t 1.0)))
         (turned (< (abs (realpart w)) (abs (imagpart w))))
         (a (* scale (if turned (imagpart z) (realpart z))))
         (b (* scale (if turned (- (realpart z)) (imagpart z))))
         (c (* scale (if turned (imagpart w) (realpart w))))
         (d (* scale (if turned (- (realpart w)) (imagpart w))))
         (ratio (if (= c 0) (abs d) (/ d c)))
         (divisor (+ c (* d ratio))))
    (return (if (= c 0)
                (complex (/ a ratio) (/ b ratio))
                (complex (/ (+ a (* b ratio)) divisor) (/ (- b (* a ratio)) divisor))))))

;;; What the same method gives for a divisor whose imaginary part is known to be zero.
(defkernel %complex-divide-by (real-complex ((z real-complex) (x real)))
  (let ((ratio (if (< x 0) -0.0 0.0))
        (divisor (if (= x 0) 0.0 x)))
    (%with-parts (a b z)
      (return (complex (/ (+ a (* b ratio)) divisor) (/ (- b (* a ratio)) divisor))))))

(defkernel %complex-signum (real-complex ((z real-complex)))
  (let* ((scale (if (> (max (abs (realpart z)) (abs (imagpart z))) %nearly-overflows) 0.5 1.0))
         (a (* scale (realpart z)))
         (b (* scale (imagpart z)))
         (size (hypot a b)))
    (return (if (= size 0) (real-complex 0) (complex (/ a size) (/ b size))))))

;;; Exponentials and logarithms.

(defkernel %complex-exp (real-complex ((z real-complex)))
  (declare (derivative %complex-exp-tangent))
  (%with-parts (a b z)
    (let* ((is-large (> a %exp-nearly-overflows))
           (size (exp (if is-large (* 0.5 a) a)))
           (rest (if is-large size 1.0))
           (angle (if (and (= a (- infinity)) (not (isfinite b))) 0.0 b)))
      (return (complex (* size (cos angle) rest) (if (= b 0) b (* size (sin angle) rest)))))))

(defkernel %complex-exp-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (* dz (exp z))))

(defkernel %complex-exp2 (real-complex ((z real-complex)))
  (return (%with-parts (a b z) (exp (complex (* a %log-of-two) (* b %log-of-two))))))

(defkernel %complex-expm1 (real-complex ((z real-complex)))
  (%with-parts (a b z)
    (when (> a 1)
      (return (- (exp z) 1)))
    (let ((sine (sin (* 0.5 b))))
      (return (complex (- (* (expm1 a) (cos b)) (* 2 sine sine)) (* (exp a) (sin b)))))))

(defkernel %log-of-magnitude (real ((a real) (b real)))
  (let* ((turned (< (abs a) (abs b)))
         (greater (abs (if turned b a)))
         (ratio (if (= (abs a) (abs b)) 1.0 (/ (if turned a b) greater))))
    (return (if (or (isinf a) (isinf b))
                infinity
                (+ (log greater) (* 0.5 (log1p (* ratio ratio))))))))

(defkernel %complex-log (real-complex ((z real-complex)))
  (declare (derivative %complex-log-tangent))
  (return (%with-parts (a b z) (complex (%log-of-magnitude a b) (atan2 b a)))))

(defkernel %complex-log-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (/ dz z)))

(defkernel %complex-log2 (real-complex ((z real-complex)))
  (let ((natural (log z)))
    (return (%with-parts (a b natural) (complex (/ a %log-of-two) (/ b %log-of-two))))))

(defkernel %complex-log10 (real-complex ((z real-complex)))
  (let ((natural (log z)))
    (return (%with-parts (a b natural) (complex (/ a (log 10.0)) (/ b (log 10.0)))))))

(defkernel %complex-log1p (real-complex ((z real-complex)))
  (%with-parts (a b z)
    (when (and (< (abs a) 0.5) (< (abs b) 0.5))
      (return (complex (* 0.5 (log1p (+ (* a (+ 2 a)) (* b b)))) (atan2 b (+ 1 a)))))
    (return (log (complex (+ 1 a) b)))))

;;; Powers.

(defkernel %complex-sqrt (real-complex ((z real-complex)))
  (declare (derivative %complex-sqrt-tangent))
  (%with-parts (a b z)
    (let* ((size (max (abs a) (abs b)))
           (scale (cond ((> size %nearly-overflows) 0.5)
                        ((< size (%by-precision 1d-30 1d-290)) 1073741824.0)
                        (t 1.0)))
           (x (* (abs a) scale scale))
           (greater (/ (sqrt (* 0.5 (+ x (hypot x (* b scale scale))))) scale))
           (lesser (if (= greater 0) b (/ b (* 2 greater)))))
      (return (cond ((isinf b) (complex infinity b))
                    ((< a 0) (complex (abs lesser) (copysign greater b)))
                    (t (complex greater lesser)))))))

(defkernel %complex-sqrt-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (/ (* 0.5 dz) (sqrt z))))

;;; As in NumPy, a small whole power is a product, and so is exact where it can be.
(defkernel %complex-expt (real-complex ((z real-complex) (w real-complex)))
  (declare (derivative %complex-expt-tangent))
  (%with-parts (a b w)
    (when (and (= b 0) (= a (fround a)) (< (abs a) 100))
      (let ((result (real-complex 1)) (base z))
        (do ((left (int (abs a)) (shr left 1))) ((= left 0))
          (when (oddp left)
            (set result (* result base)))
          (set base (* base base)))
        (return (if (< a 0) (/ 1 result) result))))
    (when (= z 0)
      (return (if (> a 0) (real-complex 0) (real-complex nan nan))))
    (return (exp (* w (log z))))))

(defkernel %complex-expt-tangent (real-complex ((z real-complex) (w real-complex)
                                                (dz real-complex) (dw real-complex)))
  (let ((sum (real-complex 0)))
    (when (and (/= dz 0) (/= w 0))
      (incf sum (* dz w (expt z (- w 1)))))
    (when (and (/= dw 0) (/= z 0))
      (incf sum (* dw (expt z w) (log z))))
    (return sum)))

;;; Hyperbolic functions, and the circular ones as those of i z.

;;; Past the largest argument, the functions are taken of half of it and doubled afterwards.
(defkernelmacro %with-hyperbolic-factors (&body body)
  `(%with-parts (a b z)
     (let* ((is-large (> (abs a) %exp-nearly-overflows))
            (x (if is-large (* 0.5 a) a))
            (odd (sinh x))
            (even (cosh x))
            (rest (if is-large (* 2 even) 1.0)))
       ,@body)))

(defkernel %complex-sinh (real-complex ((z real-complex)))
  (declare (derivative %complex-sinh-tangent))
  (%with-hyperbolic-factors
    (return (complex (* odd (cos b) rest) (if (= b 0) b (* even (sin b) rest))))))

(defkernel %complex-sinh-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (* dz (cosh z))))

(defkernel %complex-cosh (real-complex ((z real-complex)))
  (declare (derivative %complex-cosh-tangent))
  (%with-hyperbolic-factors
    (return (complex (* even (cos b) rest)
                     (if (= b 0) (* b (copysign 1 a)) (* odd (sin b) rest))))))

(defkernel %complex-cosh-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (* dz (sinh z))))

(defkernel %complex-tanh (real-complex ((z real-complex)))
  (declare (derivative %complex-tanh-tangent))
  (%with-parts (a b z)
    (let* ((tangent (tan b))
           (factor (+ 1 (* tangent tangent))))
      (when (> (abs a) (%by-precision 10 22))
        (return (complex (copysign 1 a) (* 4 (/ tangent factor) (exp (* -2 (abs a)))))))
      (let* ((odd (sinh a))
             (divisor (+ 1 (* factor odd odd))))
        (return (complex (/ (* factor odd (sqrt (+ 1 (* odd odd)))) divisor)
                         (/ tangent divisor)))))))

(defkernel %complex-tanh-tangent (real-complex ((z real-complex) (dz real-complex)))
  (let ((even (cosh z)))
    (return (if (isinf even) (real-complex 0) (/ dz even even)))))

(defkernel %complex-sin (real-complex ((z real-complex)))
  (let ((turned (sinh (%swapped z))))
    (return (%swapped turned))))

(defkernel %complex-cos (real-complex ((z real-complex)))
  (return (%with-parts (a b z) (cosh (complex (- b) a)))))

(defkernel %complex-tan (real-complex ((z real-complex)))
  (let ((turned (tanh (%swapped z))))
    (return (%swapped turned))))

;;; Their inverses.

;;; p + q i is the root of 1 - z, and r + s i that of 1 + z.
(defkernelmacro %with-roots (&body body)
  `(let ((below (sqrt (complex (- 1 (realpart z)) (- (imagpart z)))))
         (above (sqrt (complex (+ 1 (realpart z)) (imagpart z)))))
     (%with-parts (p q below) (%with-parts (r s above) ,@body))))

(defkernel %complex-asin (real-complex ((z real-complex)))
  (declare (derivative %complex-asin-tangent))
  (%with-parts (a b z)
    (when (> (max (abs a) (abs b)) %nearly-overflows)
      (return (complex (atan2 a (abs b)) (copysign (+ %log-of-two (%log-of-magnitude a b)) b))))
    (%with-roots
      (return (complex (atan2 a (- (* p r) (* q s))) (asinh (- (* p s) (* q r))))))))

(defkernel %complex-asin-tangent (real-complex ((z real-complex) (dz real-complex)))
  (%with-roots (return (/ dz below above))))

(defkernel %complex-acos (real-complex ((z real-complex)))
  (declare (derivative %complex-acos-tangent))
  (%with-parts (a b z)
    (when (> (max (abs a) (abs b)) %nearly-overflows)
      (return (complex (atan2 (abs b) a)
                       (copysign (+ %log-of-two (%log-of-magnitude a b)) (- b)))))
    (%with-roots
      (return (complex (* 2 (atan2 p r)) (asinh (- (* r q) (* s p))))))))

(defkernel %complex-acos-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (- (%complex-asin-tangent z dz))))

(defkernel %complex-asinh (real-complex ((z real-complex)))
  (let ((turned (asin (%swapped z))))
    (return (%swapped turned))))

(defkernel %complex-acosh (real-complex ((z real-complex)))
  (let ((turned (acos z))
        (side (copysign 1 (imagpart z))))
    (return (complex (* (- side) (imagpart turned)) (* side (realpart turned))))))

(defkernel %complex-atanh (real-complex ((z real-complex)))
  (declare (derivative %complex-atanh-tangent))
  (%with-parts (a b z)
    (let ((x (abs a)))
      (when (> (max x (abs b)) (%by-precision 1d18 1d153))
        (let ((size (hypot (* 0.5 x) (* 0.5 b))))
          (return (complex (copysign (if (isinf size) 0.0 (/ (* 0.25 x) size size)) a)
                           (copysign (/ pi 2) b)))))
      (let ((gap (- 1 x)))
        (return (complex (copysign (if (and (= x 1) (< (abs b) 1e-10))
                                       (* 0.5 (- %log-of-two (log (abs b))))
                                       (* 0.25 (log1p (/ (* 4 x) (+ (* gap gap) (* b b))))))
                                   a)
                         (* 0.5 (atan2 (* 2 b) (- (* gap (+ 1 x)) (* b b))))))))))

(defkernel %complex-atanh-tangent (real-complex ((z real-complex) (dz real-complex)))
  (return (/ dz (- 1 z) (+ 1 z))))

(defkernel %complex-atan (real-complex ((z real-complex)))
  (let ((turned (atanh (%swapped z))))
    (return (%swapped turned))))

;;; Sums across threads, a part at a time.

(defkernel %warp-sum-complex (complex ((z complex)))
  (return (complex (warp-sum (realpart z)) (warp-sum (imagpart z)))))

(defkernel %warp-scan-complex (complex ((z complex)))
  (return (complex (warp-scan (realpart z)) (warp-scan (imagpart z)))))

(defkernel %block-sum-complex (complex ((z complex)))
  (return (complex (block-sum (realpart z)) (block-sum (imagpart z)))))

(defkernel %block-scan-complex (complex ((z complex)))
  (return (complex (block-scan (realpart z)) (block-scan (imagpart z)))))
