;;;; Induced subgraphs and spanning forests.

;;; `numbers` has each member's new position, and -1 for the others. Counts each member's kept
;;; entries; or, once `starts` is known, writes them.
(defkernel keep-among (void ((count int) (members int*) (numbers int*) (offsets long*)
                             (indices int*) (writing bool) (counts int*) (starts long*)
                             (kept int*) (entries long*)))
  (do-items (item count)
    (let ((v (aref members item)))
      (if writing
          (do ((next (aref starts item))
               (end (aref starts (+ item 1)))
               (entry (aref offsets v) (+ entry 1)))
              ((= next end))
            (let ((number (aref numbers (aref indices entry))))
              (set (aref kept next) number)
              (set (aref entries next) entry)
              (incf next (if (>= number 0) 1 0))))
          (let ((found 0))
            (do-neighbours (u entry v)
              (incf found (if (>= (aref numbers u) 0) 1 0)))
            (set (aref counts item) found))))))

;;; Boruvka's spanning forest: in each round, every tree takes the least edge that leaves it. Edges
;;; go by weight and then by their ends, so no two tie and the chosen ones close no cycle.

(defkernel-symbol-macro no-edge (long #x7FFFFFFFFFFFFFFF))

;;; An integer that orders as the weight does.
(defkernelmacro rank-of (entry)
  `(let ((bits (if (= (weight ,entry) 0.0d0) (long 0) (double-as-long (weight ,entry)))))
     (xor bits (logand (shr bits 63) no-edge))))

;;; `exits` has each vertex's least entry that leaves its tree: -1 if none, and -2 before the first
;;; look. It stays the least for as long as it leaves.
(defkernel find-exits (void ((n int) (offsets long*) (indices int*) (weights double*)
                             (weighted bool) (roots int*) (exits long*) (lightest long*)))
  ;; A rank only falls, and a plain read only decides whether to try an atomic.
  (declare (allow-races lightest))
  (do-items (v n)
    (let ((root (aref roots v))
          (exit (aref exits v)))
      (when (or (= exit -2) (and (>= exit 0) (= (aref roots (aref indices exit)) root)))
        (let ((least (long-as-double infinite-bits)))
          (set exit -1)
          (do-range (entry (aref offsets v) (aref offsets (+ v 1)))
            (when (and (< (weight entry) least) (/= (aref roots (aref indices entry)) root))
              (set least (weight entry))
              (set exit entry))))
        (set (aref exits v) exit))
      (when (>= exit 0)
        (let ((rank (rank-of exit)))
          (when (< rank (aref lightest root))
            (fetch-min (aref lightest root) rank)))))))

(defkernel break-ties (void ((n int) (indices int*) (weights double*) (weighted bool) (roots int*)
                             (exits long*) (lightest long*) (chosen long*)))
  (do-items (v n)
    (let ((exit (aref exits v)))
      (when (and (>= exit 0) (= (rank-of exit) (aref lightest (aref roots v))))
        (let ((u (long (aref indices exit))))
          (fetch-min (aref chosen (aref roots v)) (+ (shl (min u v) 32) (max u v))))))))

(defkernel-symbol-macro joined (loop-word 0))

(defkernel join-trees (void ((status double*) (n int) (offsets long*) (indices int*)
                             (lightest long*) (chosen long*) (links int*) (kept bool*)))
  ;; Two trees may choose one edge, and flags are only ever set.
  (declare (allow-races links kept status))
  (do-items (root n)
    (let ((edge (aref chosen root)))
      (when (/= edge no-edge)
        (let ((u (int (shr edge 32)))
              (v (int (logand edge (long #x7FFFFFFF)))))
          (set (aref kept (entry-of u v)) t)
          (set (aref kept (entry-of v u)) t)
          (unite u v))
        (set (aref lightest root) no-edge)
        (set (aref chosen root) no-edge)
        (when (= joined 0.0d0)
          (set joined 1.0d0))))))

(defkernel stop-unless-joined (void ((status double*) (partials double*) (count int)))
  (when (and (= thread-idx-x 0) (not has-stopped))
    (incf steps-taken 1.0d0)
    (when (= joined 0.0d0)
      (stop-loop))
    (set joined 0.0d0)))
