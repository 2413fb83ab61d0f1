;;; One chunk's share of the graph algorithms. An empty `weights` stands for ones.

(defkernel weight-of (double ((weights (array double 1)) (edge long)))
  (if (= (length weights) 0)
      (return 1.0d0)
      (return (aref weights edge))))

(defkernel push-along (void ((sums (array double 1)) (values (array double 1))
                             (sources (array long 1)) (targets (array long 1))
                             (weights (array double 1)) (both-ways bool)))
  (pfor ((edge (length sources)))
    (let ((u (aref sources edge))
          (v (aref targets edge))
          (weight (weight-of weights edge)))
      (atomic-add (pointer (aref sums v)) (* weight (aref values u)))
      (when (and both-ways (/= u v))
        (atomic-add (pointer (aref sums u)) (* weight (aref values v)))))))

;; Follows the chunk's edges until no distance falls, but at most 16 times over, since the other
;; chunks may know better. A distance only ever falls, so a stale read costs another round at worst.
(defkernel relax (void ((distances (array double 1)) (sources (array long 1))
                        (targets (array long 1)) (weights (array double 1)) (both-ways bool)))
  (declare (allow-races distances))
  (let ((rounds 0))
    (while (and (< rounds 16)
                (preduce or ((edge (length sources)))
                  (let* ((u (aref sources edge))
                         (v (aref targets edge))
                         (is-back (and both-ways (< (aref distances v) (aref distances u))))
                         (near (aref distances (if is-back v u)))
                         (far (if is-back u v))
                         (through (+ near (weight-of weights edge)))
                         (is-shorter (< through (aref distances far))))
                    (assert (or (isinf near) (not (isinf through))))
                    (when is-shorter
                      (atomic-min (pointer (aref distances far)) through))
                    is-shorter)))
      (incf rounds))))

;; Each label is the least vertex of its group, before and after. A label only ever falls, so a
;; stale read costs another round at worst.
(defkernel join (void ((labels (array long 1)) (sources (array long 1)) (targets (array long 1))))
  (declare (allow-races labels))
  (while (preduce or ((edge (length sources)))
           (let ((a (aref labels (aref sources edge)))
                 (b (aref labels (aref targets edge))))
             (when (/= a b)
               (atomic-min (pointer (aref labels (max a b))) (min a b)))
             (/= a b)))
    (while (preduce or ((v (length labels)))
             (let* ((parent (aref labels v))
                    (above (aref labels parent)))
               (set (aref labels v) above)
               (/= parent above))))))
