;;;; For devices with no float64: the functions of floats that elsewhere work in doubles.

(defkernel %hypot-single (float ((x float) (y float)))
  (let* ((larger (max (abs x) (abs y)))
         (up 1.2379401e27) ; 2^90
         (down 8.077936e-28)
         (scale (if (> larger 1e15) down (if (< larger 1e-15) up 1.0)))
         (unscale (if (> larger 1e15) up (if (< larger 1e-15) down 1.0)))
         (a (* x scale))
         (b (* y scale)))
    (return (if (isinf larger) larger (* unscale (sqrt (fma a a (* b b))))))))

(defkernel %ldexp-single (float ((x float) (n int)))
  (let ((result x))
    (do ((left (max -300 (min n 300)))) ((= left 0))
      (let ((part (max -126 (min left 127))))
        (set result (* result (int-as-float (shl (+ part 127) 23))))
        (set left (- left part))))
    (return result)))

;;; The logarithm is a pair: with s = f / (1 + f/2), log(1 + f) = s + s^3/12 + s^5/80 + ...
(defkernel %%positive-power-single (float ((a float) (y float)))
  (let* ((parts (%%split-float a))
         (f (float2-x parts))
         (inverse (/ (+ 1.0 (* 0.5 f))))
         (lead (* f inverse))
         (s (float2 lead (* inverse (fma (- lead) (* 0.5 f) (- f lead)))))
         (square (%%pair-product-float s s))
         (z (float2-x square))
         (rest (%horner z 0.0125 0.002232143 0.00043402778 8.877841e-5 1.8780049e-5 4.0690106e-6))
         (series (%%ordered-sum-float 0.083333336 (fma z rest -2.483527e-9)))
         (tail (%%pair-product-float (%%pair-product-float square s) series))
         (whole (%%pair-times-float (float2 %ln2-float %ln2-rest-float) (float2-y parts))))
    (return (%%exp-of-pair-float
             (%%pair-times-float (%%pair-sum-float whole (%%pair-sum-float s tail)) y)))))

;;; As %reduce-huge-angle, with the 96 bits of 2/pi that matter to a float.
(defkernel %%reduce-huge-angle-single (float2 ((a float)))
  (let* ((bits (float-as-uint a))
         (mantissa (ulong (logior (logand bits (uint #x7FFFFF)) (uint #x800000))))
         (start (- (int (shr bits 23)) 88))
         (sum (ulong 0))
         (high (ulong 0)))
    (do ((i 2 (- i 1))) ((< i 0))
      (let* ((at (+ (shr start 5) i))
             (window (logior (shl (ulong (aref %two-over-pi-bits at)) 32)
                             (ulong (aref %two-over-pi-bits (+ at 1))))))
        (set sum (+ (* mantissa (shr (shl window (logand start 31)) 32)) (shr sum 32)))
        (set high (logior (shr high 32) (shl sum 32)))))
    (let ((fraction (* (float (long (shl high 2))) 5.421011e-20))) ; 2^-64
      (return (float2 (if (isinf a)
                          %nan-float
                          (fma fraction %half-pi-float (* fraction %half-pi-rest-float)))
                      (+ 12582912.0 (float (int (shr (+ high (shl (ulong 1) 61)) 62)))))))))

(defkernel %%reduce-angle-single (float2 ((a float)))
  (when (> a 1e5)
    (return (%%reduce-huge-angle-single a)))
  (let* ((shifted (+ (* a 0.63661975) 12582912.0))
         (minus-k (- 12582912.0 shifted))
         (rough (fma minus-k %half-pi-rest-float (fma minus-k %half-pi-float a))))
    (return (float2 (fma minus-k %half-pi-rest2-float rough) shifted))))

;;; Winitzki's guess, then Halley's method; in the tails on erfc, where erf has no digits left.
(defkernel %erfinv-single (float ((x float)))
  (let* ((y (abs x))
         (w (%log-float (* (- 1.0 y) (+ 1.0 y))))
         (middle (+ 4.33 (* 0.5 w)))
         (root (if (< y 0.5) (* 0.886 y) (sqrt (- (sqrt (- (* middle middle) (/ w 0.147))) middle)))))
    (do ((pass 0 (+ pass 1))) ((= pass 3))
      (let ((excess (if (< y 0.5) (- (%erf-float root) y) (- (- 1.0 y) (%erfc-float root)))))
        (set root (- root (/ excess (fma root excess (* 1.1283792 (%exp-float (- (* root root))))))))))
    (return (if (= y 1.0) (* x %infinity-float) (copysign root x)))))
