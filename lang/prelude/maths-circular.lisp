;;;; Trigonometric functions and their inverses for the CPU device.

;;; A reduced angle (x y z) is the pair x + y, at most pi/4 in size, plus some quarter turns.
;;; z is their count plus 1.5 * 2^52, which puts the count in its lowest bits.
(defkernel-symbol-macro %turn-rounder 6755399441055744.0d0)

;;; Payne and Hanek's reduction: multiply the mantissa by the 192 bits of 2/pi that matter at this
;;; exponent, and keep the product's top 128 bits: two of quarter turns, and a fraction.
(defkernel %reduce-huge-angle (double3 ((a double)))
  (let* ((bits (ulong (double-as-long a)))
         (word (ulong #xFFFFFFFF))
         (upper (logior (logand (shr bits 32) (ulong #xFFFFF)) (ulong #x100000)))
         (lower (logand bits word))
         (start (- (int (shr bits 52)) 1013))
         (carry (ulong 0))
         (high (ulong 0))
         (low (ulong 0)))
    (do ((i 5 (- i 1))) ((< i 0))
      (declare (unroll 1))
      (let* ((at (+ (shr start 5) i))
             (window (logior (shl (ulong (aref %two-over-pi-bits at)) 32)
                             (ulong (aref %two-over-pi-bits (+ at 1)))))
             (digit (shr (shl window (logand start 31)) 32))
             (sum (+ (* lower digit) (logand carry word))))
        (set carry (+ (* upper digit) (shr carry 32) (shr sum 32)))
        (set low (logior (shr low 32) (shl high 32)))
        (set high (logior (shr high 32) (shl sum 32)))))
    ;; The fraction is signed, and is read in three pieces of 42 bits.
    (let* ((turns (shr (+ high (shl (ulong 1) 61)) 62))
           (piece (/ 4398046511104.0d0))
           (top (* piece (double (shr (long (shl high 2)) 22))))
           (middle (* piece piece (double (shr (logior (shl high 44) (shr low 20)) 22))))
           (bottom (* piece piece piece (double (shr (shl low 22) 22))))
           (fraction (%%pair-sum-double (%%exact-sum-double top middle) (double2 bottom 0.0d0)))
           (angle (%%pair-product-double fraction (double2 %half-pi-double %half-pi-rest-double))))
      (return (double3 (+ (double2-x angle) (- a a)) ; NaN for an infinite angle
                       (double2-y angle)
                       (+ %turn-rounder (double (int turns))))))))

(defkernel %%reduce-angle-double (double3 ((a double)))
  (let* ((shifted (+ (* a (/ %half-pi-double)) %turn-rounder))
         (minus-k (- %turn-rounder shifted))
         (second (%%exact-product-double minus-k %half-pi-rest-double))
         (sum (%%ordered-sum-double (fma minus-k %half-pi-double a) (double2-x second)))
         (angle (%%ordered-sum-double
                 (double2-x sum)
                 (fma minus-k %half-pi-rest2-double (+ (double2-y sum) (double2-y second)))))
         (reduced (double3 (double2-x angle) (double2-y angle) shifted)))
    (when (> a 1d12)
      (set reduced (%reduce-huge-angle a)))
    (return reduced)))

;;; (angle turns), where the count of quarter turns is in the lowest bits of turns.
(defkernel %%reduce-angle-float (float2 ((a float)))
  (let* ((shifted (+ (* a 0.63661975) 12582912.0))
         (minus-k (- 12582912.0 shifted))
         (angle (fma minus-k %half-pi-rest2-float
                     (fma minus-k %half-pi-rest-float (fma minus-k %half-pi-float a)))))
    (when (> a 1e5)
      (let ((reduced (%%reduce-angle-double (double a))))
        (set angle (float (double3-x reduced)))
        (set shifted (int-as-float (int (double-as-long (double3-z reduced)))))))
    (return (float2 angle shifted))))

;;; The sine of r plus some quarter turns.
(defkernel %%turned-sin-float (float ((r float) (turns uint)))
  (let* ((square (* r r))
         (size (if (= (logand turns (uint 1)) (uint 0))
                   (fma (* r square) (%%sin-tail-float square) r)
                   (fma square (%%cos-tail-float square) 1.0))))
    (return (uint-as-float (xor (float-as-uint size) (shl (shr turns 1) 31))))))

;;; The same as a pair, for a reduced angle and more turns.
(defkernel %%turned-sin-double (double2 ((reduced double3) (more double)))
  (let* ((r (double3-x reduced))
         (low (double3-y reduced))
         (turns (double-as-long (+ (double3-z reduced) more)))
         (square (* r r))
         (even (= (logand turns (long 1)) (long 0)))
         (size (%%ordered-sum-double
                (if even r 1.0d0)
                (if even
                    (fma (* r square) (%%sin-tail-double square) (fma (* -0.5d0 square) low low))
                    (fma square (%%cos-tail-double square) (- (* r low)))))))
    (return (* size (if (= (logand turns (long 2)) (long 0)) 1.0d0 -1.0d0)))))

(defkernel %sin-float (float ((x float)))
  (let ((reduced (%%reduce-angle-float (abs x))))
    (return (* (copysign 1.0 x)
               (%%turned-sin-float (float2-x reduced) (float-as-uint (float2-y reduced)))))))

(defkernel %cos-float (float ((x float)))
  (let ((reduced (%%reduce-angle-float (abs x))))
    (return (%%turned-sin-float (float2-x reduced)
                                (+ (float-as-uint (float2-y reduced)) (uint 1))))))

(defkernel %tan-float (float ((x float)))
  (let* ((reduced (%%reduce-angle-float (abs x)))
         (r (float2-x reduced))
         (turns (float-as-uint (float2-y reduced))))
    (return (* (copysign 1.0 x)
               (/ (%%turned-sin-float r turns) (%%turned-sin-float r (+ turns (uint 1))))))))

(defkernel %sin-double (double ((x double)))
  (return (* (copysign 1.0d0 x)
             (double2-x (%%turned-sin-double (%%reduce-angle-double (abs x)) 0.0d0)))))

(defkernel %cos-double (double ((x double)))
  (return (double2-x (%%turned-sin-double (%%reduce-angle-double (abs x)) 1.0d0))))

(defkernel %tan-double (double ((x double)))
  (let ((reduced (%%reduce-angle-double (abs x))))
    (return (* (copysign 1.0d0 x)
               (%%rounded-quotient-double (%%turned-sin-double reduced 0.0d0)
                                          (%%turned-sin-double reduced 1.0d0))))))

;;; As a leading term and the rest: asin(a) up to 1/2, and acos(a) beyond.
(defkernel %%arc-terms-real (real2 ((a real)))
  (let* ((near (<= a 0.5))
         (square (if near (* a a) (* 0.5 (- 1 a))))
         (lead (if near a (* 2 (sqrt square)))))
    (return (real2 lead (* lead square (%%asin-tail-real square))))))

;;; Some quarter turns less both terms.
(defkernel %%turns-less-real (real ((turns real) (terms real2)))
  (return (+ (fma turns %half-pi-real (- (real2-x terms)))
             (fma turns %half-pi-rest-real (- (real2-y terms))))))

(defkernel %asin-real (real ((x real)))
  (let ((terms (%%arc-terms-real (abs x))))
    (return (copysign (%%turns-less-real (if (<= (abs x) 0.5) (real 0) (real 1)) terms) x))))

(defkernel %acos-real (real ((x real)))
  (let* ((near (<= (abs x) 0.5))
         (turns (if near (real 1) (if (< x 0) (real 2) (real 0))))
         (sign (if (xor near (< x 0)) (real 1) (real -1))))
    (return (%%turns-less-real turns (* (%%arc-terms-real (abs x)) sign)))))

(defkernel %%atan-terms-real (real2 ((slope real)))
  (let ((square (* slope slope)))
    (return (real2 slope (* slope square (%%atan-tail-real square))))))

(defkernel %atan-real (real ((x real)))
  (let* ((a (abs x))
         (steep (> a 1))
         (terms (%%atan-terms-real (if steep (/ a) a))))
    (return (copysign (%%turns-less-real (if steep (real 1) (real 0)) terms) x))))

(defkernel %atan2-real (real ((y real) (x real)))
  (let* ((across (abs x))
         (up (abs y))
         (steep (> up across))
         (leftward (< (copysign (real 1) x) 0))
         (slope (if (= up across) ; two zeros and two infinities have no quotient
                    (if (= up 0) up (real 1))
                    (/ (if steep across up) (if steep up across))))
         (turns (if steep (real 1) (if leftward (real 2) (real 0))))
         (terms (%%atan-terms-real (if (xor steep leftward) slope (- slope)))))
    (return (copysign (%%turns-less-real turns terms) y))))
