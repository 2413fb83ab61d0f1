;;;; Shortest paths from one source. Of equally good predecessors the first is taken, so results
;;;; do not depend on the order in which threads run. An unsigned -1 is no predecessor.

(defkernel-symbol-macro nobody (uint #xFFFFFFFF))

;;; Breadth-first search. A small frontier pushes to its neighbours. When it has a good part of the
;;; unexplored edges, each unreached vertex looks for one neighbour in it instead.

(defkernel-symbol-macro unexplored (own-word 0))
(defkernel-symbol-macro depth (own-word 1))
(defkernel-symbol-macro round-kind (own-word 2))
(defkernel-symbol-macro pushing 0)
(defkernel-symbol-macro pulling 1)
(defkernel-symbol-macro mapping 2)

(defkernelmacro reach (v first-time)
  `(let ((fresh ,first-time))
     (when (if-host t fresh)  ; a core would mispredict this branch
       (set (aref hops ,v) level)
       (incf found (* (long fresh) (degree ,v)))
       (enqueue-row ,v (degree ,v) fresh))))

;;; Gives whether `v` has a neighbour `u` that passes the test.
(defkernelmacro pull (test)
  `(let ((parent -1))
     (do-range (entry (aref in-offsets v) (aref in-offsets (+ v 1)))
       (let ((u (aref in-indices entry)))
         (when ,test
           (set parent u)
           (break))))
     (when (>= parent 0)
       (set (aref parents v) (uint parent))
       (reach v t))
     (>= parent 0)))

;;; A GPU pulls by a bitmap of the reached vertices, which its caches hold where `hops` would not fit.
;;; A round reads that of the last level and writes the next. After pushing, a round has to make one.

(defkernel-symbol-macro bitmap-words (shr (+ (long n) 31) 5))
(defkernelmacro bitmap-word (level v) `(aref bitmaps (+ (* (logand ,level 1) bitmap-words) (shr ,v 5))))
(defkernelmacro was-reached (v) `(oddp (shr (bitmap-word (- level 1) ,v) (logand (int ,v) 31))))

(defkernelmacro fill-bitmap ((v level) test)
  `(do-teams (word bitmap-words)
     (let* ((,v (+ (* 32 word) team-member))
            (bits (ballot (and (< ,v n) ,test))))
       (when leader
         (set (bitmap-word ,level ,v) bits)))))

(defkernelmacro pull-level ()
  `(if-host (do-items (v n)
              (when (< (aref hops v) 0)
                (pull (= (aref hops u) (- level 1)))))
            (if (= round-kind mapping)
                (fill-bitmap (v (- level 1)) (>= (aref hops v) 0))
                (fill-bitmap (v level) (or (was-reached v) (pull (was-reached u)))))))

(defkernelmacro plan-level ()
  `(progn
     (incf depth)
     (advance-queue)
     (decf unexplored round-work)
     (cond ((and can-pull (> (* 14 round-work) unexplored) (> (* 4 round-work) n))
            (set round-kind (if (if-host t (= round-kind pulling)) pulling mapping))
            (set round-work (long n)))
           (t
            (set round-kind pushing)))
     (when (> depth depth-limit)
       (set round-size 0))))

(defkernel search (void ((state long*) (n int) (offsets long*) (indices int*)
                         (can-pull bool) (in-offsets long*) (in-indices int*) (depth-limit int)
                         (source int) (queue int*) (bitmaps uint*) (hops int*) (parents uint*)))
  ;; In a round, hops change only from -1 to the round's level, and either reading will do.
  (declare (allow-races hops))
  (in-rounds
      (progn
        (when (= round-number 1)
          (set (aref hops source) 0)
          (set work-found (degree source))
          (with-queue (0)
            (enqueue-row source (degree source))))
        (if (= round-kind mapping)
            (set round-kind pulling)
            (plan-level)))
    (let ((level (int depth))
          (head queue-head)
          (found (long 0)))
      (with-queue (0)
        (if (/= round-kind pushing)
            (pull-level)
            (with-offers (v parent uint)
                (reach v (= (fetch-min (aref parents v) parent) nobody))
              (offer-from-queue (v u) (head round-size) (parent (uint u))
                (>= (uint (aref hops v)) (uint level))))))
      (contribute work-found found))))

;;; Weighted paths. Each round relaxes the pending vertices that lie within a window of the nearest,
;;; and keeps the rest. The window widens when too few are relaxed to pay for looking at them all,
;;; and narrows when so many are that most would be relaxed again.
;;; A vertex's key is the bits of its distance, which order as distances do, and then a bit that
;;; is set while it is pending. So one atomic lowers a distance and claims a place in the queue.

(defkernel-symbol-macro window (own-word 0))
(defkernel-symbol-macro nearest (own-word 1))
(defkernel-symbol-macro horizon (own-word 2))
(defkernel-symbol-macro relaxed-count (own-word 3))

(defkernelmacro distance-bits (key) `(long (shr ,key 1)))
(defkernelmacro pending-key (distance) `(+ (shl (ulong (double-as-long ,distance)) 1) (ulong 1)))

(defkernelmacro relax-edges (u)
  `(let* ((taken (if leader (fetch atomic-and logand (aref keys ,u) settle) settle))
          (here (long-as-double (distance-bits (from-leader taken)))))
     (when leader
       (incf vertices)
       (incf edges (degree ,u)))
     (offer-neighbours (v entry ,u) (key (pending-key (+ here (aref weights entry))))
       (< key (aref keys v)))))

(defkernelmacro lower-key (v key)
  `(when (<= (long-as-double (distance-bits ,key)) cutoff)
     (let ((old (fetch-min (aref keys ,v) ,key)))
       (set least (min least (distance-bits ,key)))
       (enqueue ,v (and (< ,key old) (evenp old))))))

(defkernel relax (void ((state long*) (n int) (offsets long*) (indices int*) (weights double*)
                        (narrowest double) (cutoff double) (source int) (queue int*)
                        (keys ulong*)))
  ;; A key only falls, and a plain read only decides whether to try an atomic now.
  (declare (allow-races keys))
  (in-rounds
      (let ((width (long-as-double window)))
        (when (= round-number 1)
          (set (aref keys source) (pending-key 0.0d0))
          (set (aref queue 0) source))
        (cond ((< (* 2 (+ work-found relaxed-count)) round-size)
               (set width (* width 2)))
              ((or (> (* 2 relaxed-count) round-size) (> work-found (* 8 round-size)))
               (set width (max narrowest (/ width 2)))))
        (set window (double-as-long width))
        (set horizon (double-as-long (+ (long-as-double nearest) width)))
        (set round-size queue-tail)
        (set round-work (+ round-size work-found))
        (set nearest infinite-bits)
        (set queue-tail 0)
        (set work-found 0)
        (set relaxed-count 0))
    (let ((reach horizon)
          (next-half (* n (logand round-number 1)))
          (settle (lognot (ulong 1)))
          (least infinite-bits)
          (vertices (long 0))
          (edges (long 0)))
      (with-queue (next-half)
        (with-offers (v key ulong) (lower-key v key)
          (do-teams (item round-size)
            (let* ((u (aref queue (+ (- n next-half) item)))
                   (bits (distance-bits (from-leader (aref keys u)))))
              (cond ((<= bits reach)
                     (relax-edges u))
                    (leader
                     (set least (min least bits))
                     (enqueue u)))))))
      (when (< least infinite-bits)
        (fetch-min nearest least))
      (contribute relaxed-count vertices)
      (contribute work-found edges))))

;;; Only a strictly nearer vertex is taken, since edges of no length could close a cycle.
(defkernel push-parents (void ((n int) (offsets long*) (indices int*) (weights double*)
                               (distances double*) (parents uint*)))
  (do-teams (u n)
    (let ((here (aref distances u)))
      (when (< (double-as-long here) infinite-bits)
        (share-neighbours (v entry u)
          (let ((through (+ here (aref weights entry))))
            (when (and (= through (aref distances v)) (< here through))
              (fetch-min (aref parents v) (uint u)))))))))

;;; The same from the other end, given the arcs that enter each vertex. It stops at the first.
(defkernel pull-parents (void ((n int) (offsets long*) (indices int*) (weights double*)
                               (distances double*) (parents uint*)))
  (do-items (v n)
    (let ((here (aref distances v)))
      (do-range (entry (aref offsets v) (aref offsets (+ v 1)))
        (when (<= (aref weights entry) here)
          (let* ((u (aref indices entry))
                 (there (aref distances u)))
            (when (and (= (+ there (aref weights entry)) here) (< there here))
              (set (aref parents v) (uint u))
              (break))))))))
