;;;; Cores and trusses: remove what has too little support, until nothing more falls.

(defkernel-symbol-macro core (own-word 0))
(defkernel-symbol-macro scanning (own-word 1))
(defkernel-symbol-macro lowest-left (own-word 2))

;;; A round removes the queued vertices. When there are none, it scans for those of the next core.
;;; The first `at-least[k]` of `order` include all of degree k or more, so the scan stops there.
;;; A weight is the number of arcs that an edge stands for.
(defkernel peel-cores (void ((state long*) (n int) (offsets long*) (indices int*)
                             (weights double*) (weighted bool) (order int*) (at-least long*)
                             (queue int*) (left int*) (cores int*)))
  ;; What is left only falls, and a plain read only decides whether to try an atomic.
  (declare (allow-races left))
  (in-rounds
      (let ((scanned (= scanning 1)))
        (when scanned
          (set round-size 0))
        (advance-queue)
        (set scanning (if (and (= round-size 0) (< queue-tail n)) 1 0))
        (when (= scanning 1)
          (set core (if scanned lowest-left (+ core 1)))
          (set lowest-left infinite-bits)
          (set round-size (aref at-least core))
          (set round-work round-size)))
    (let ((k (int core))
          (head queue-head)
          (lowest infinite-bits)
          (found (long 0)))
      (with-queue (0)
        (if (= scanning 1)
            (do-items (item round-size)
              (let ((v (aref order item)))
                (when (< (aref cores v) 0)
                  (if (<= (aref left v) k)
                      (progn
                        (incf found (degree v))
                        (enqueue v))
                      (set lowest (min lowest (long (aref left v))))))))
            (with-offers (v lost int)
                (let* ((had (fetch-add (aref left v) (- lost)))
                       (falls (logand (long (> had k)) (long (<= (- had lost) k)))))
                  (incf found (* falls (degree v)))
                  (enqueue v (= falls 1)))
              (do-teams (item round-size)
                (let ((u (aref queue (+ head item))))
                  (when leader
                    (set (aref cores u) k))
                  (offer-neighbours (v entry u) (lost (int (weight entry)))
                    (> (aref left v) k)))))))
      (when (< lowest infinite-bits)
        (fetch-min lowest-left lowest))
      (contribute work-found found))))

;;; Of a triangle's edges that fall in one round, the first tells those that still stand.
(defkernelmacro weaken (edge other other-falls)
  `(when (and (or (> ,other-falls now) (< falling ,other))
              (= (fetch-add (aref support ,edge) -1) needed))
     (set (aref falls ,edge) (+ now 1))
     (incf found (min (degree (aref firsts ,edge)) (degree (aref seconds ,edge))))
     (enqueue ,edge)))

;;; `falls` holds the round in which each edge falls, or the largest int.
(defkernel peel-truss (void ((state long*) (offsets long*) (indices int*) (edge-at int*)
                             (firsts int*) (seconds int*) (needed int)
                             (queue int*) (support int*) (falls int*)))
  ;; In a round, `falls` changes only from one later round to another.
  (declare (allow-races falls))
  (in-rounds
      (progn
        (advance-queue)
        (when (= round-number 1)
          (set round-work (* 32 round-size))))
    (let ((now (int round-number))
          (head queue-head)
          (found (long 0)))
      (with-queue (0)
        (do-items (item round-size)
          (let* ((falling (aref queue (+ head item)))
                 (u (aref firsts falling))
                 (v (aref seconds falling)))
            (do-common (w in-u in-v u v)
              (let* ((a (aref edge-at in-u))
                     (b (aref edge-at in-v))
                     (a-falls (aref falls a))
                     (b-falls (aref falls b)))
                (when (and (> a-falls now) (>= b-falls now))
                  (weaken a b b-falls))
                (when (and (> b-falls now) (>= a-falls now))
                  (weaken b a a-falls)))))))
      (contribute work-found found))))
