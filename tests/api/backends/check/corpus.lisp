;;;; Faulty kernels and their corrected twins. In «fault¦fix», the faulty kernel has the first text
;;;; and its twin the second. A heading gives the name, the kind of fault and the launch: blocks,
;;;; then threads. "sanitizer" names the tool of compute-sanitizer that must agree.
;;;; `a` holds 1, 2, 3..., `b` zeros, `f` -1.0, 0.0, 1.0..., `fresh` nothing yet; n is 64.

(defkernel-symbol-macro me thread-idx-x)
(defkernel-symbol-macro gid (+ (* block-dim-x block-idx-x) thread-idx-x))
(defglobal *total* 0)

(defkernel put (void ((p int*) (value int)))
  (set (aref p 0) value))

(defkernel put-down (void ((p int*) (depth int) (value int)))
  (if (= depth 0)
      (set (aref p 0) value)
      (put-down p (- depth 1) value)))

(defkernel wait-here (void ())
  (syncthreads))

;;; reverse: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 64))
  (set (aref s me) (aref a me))
  «¦(syncthreads)»
  (set (aref b me) (aref s (- 63 me))))

;;; neighbour-in-warp: race 1 32 sanitizer=racecheck
(with-shared-memory ((s int 32))
  (set (aref s me) me)
  «¦(syncwarp)»
  (set (aref b me) (aref s (xor me 1))))

;;; syncwarp-between-warps: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 64))
  (set (aref s me) me)
  «(syncwarp)¦(syncwarp) (syncthreads)»
  (set (aref b me) (aref s (logand me 31))))

;;; syncwarp-of-half-the-lanes: race 1 32 sanitizer=racecheck
(with-shared-memory ((s int 32))
  (set (aref s me) me)
  (when (< me 16)
    (syncwarp)
    (set (aref b me) (aref s «(+ me 16)¦(- 15 me)»))))

;;; shuffle-is-no-barrier: race 1 32 sanitizer=racecheck
(with-shared-memory ((s int 32))
  (set (aref s me) me)
  (let ((other (shfl-xor me 1)))
    «¦(syncwarp)»
    (set (aref b me) (aref s other))))

;;; tile-reused-too-soon: race 2 64 sanitizer=racecheck
(with-shared-memory ((s int 64))
  (dotimes (pass (/ n 32))
    (set (aref s me) (+ pass me))
    (syncthreads)
    (incf (aref b gid) (aref s (- 63 me)))
    «¦(syncthreads)»))

;;; tree-sum: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 64))
  (set (aref s me) (aref a me))
  (syncthreads)
  (do ((half (/ n 2) (shr half 1)))
      ((= half 0))
    (when (< me half)
      (incf (aref s me) (aref s (+ me half))))
    «¦(syncthreads)»))

;;; warp-synchronous-sum: race 1 32 sanitizer=racecheck
(with-shared-memory ((s int 32))
  (set (aref s me) (aref a me))
  (syncwarp)
  (do ((half (/ n 4) (shr half 1)))
      ((= half 0))
    (when (< me half)
      (incf (aref s me) (aref s (+ me half))))
    «¦(syncwarp)»))

;;; scan-in-place: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 64))
  (set (aref s me) 1)
  (syncthreads)
  (let ((left (if (> me 0) (aref s (- me 1)) 0)))
    «¦(syncthreads)»
    (incf (aref s me) left)))

;;; shared-counter: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 1))
  (set (aref s 0) 0)
  (syncthreads)
  «(incf (aref s 0))¦(atomic-add (pointer (aref s 0)) 1)»)

;;; bins-cleared-too-late: race 1 64 sanitizer=racecheck
(with-shared-memory ((bins int 8))
  (when (< me 8)
    (set (aref bins me) 0))
  «¦(syncthreads)»
  (atomic-add (pointer (aref bins (mod (aref a me) 8))) 1))

;;; bins-read-too-soon: race 1 64 sanitizer=racecheck
(with-shared-memory ((bins int 8))
  (when (< me 8)
    (set (aref bins me) 0))
  (syncthreads)
  (atomic-add (pointer (aref bins (mod me 8))) 1)
  «¦(syncthreads)»
  (when (= me 63)
    (set (aref b 0) (aref bins 7))))

;;; broadcast-from-the-last: race 1 64 sanitizer=racecheck
(with-shared-memory ((s int 1))
  (when (= me 63)
    (set (aref s 0) n))
  «¦(syncthreads)»
  (when (= me 0)
    (set (aref b 0) (aref s 0))))

;;; transpose: race 1 8x8 sanitizer=racecheck
(with-shared-memory ((tile float 8 9))
  (set (aref tile thread-idx-y me) (aref f me))
  «¦(syncthreads)»
  (set (aref f (+ 64 (* 8 thread-idx-y) me)) (aref tile me thread-idx-y)))

;;; sized-at-launch: race 1 64 sanitizer=racecheck
(with-shared-memory ((words int *))
  (set (aref words me) me)
  «¦(syncthreads)»
  (set (aref b me) (aref words (logior me 1))))

;;; one-field: race 1 2 sanitizer=racecheck
(with-shared-memory ((s int2 1))
  (if (= me 0)
      (set (int2-x (aref s 0)) 1)
      (set («int2-x¦int2-y» (aref s 0)) 2)))

;;; different-values-in-a-warp: race 1 32
(set (aref b 0) «me¦n»)

;;; different-values-between-warps: race 1 64
(set (aref b (logand me 31)) «me¦(logand me 31)»)

;;; different-values-between-blocks: race 2 32
(set (aref b me) «gid¦me»)

;;; same-value-in-the-end: race 2 1
(when (= block-idx-x 0)
  (set (aref b 0) «1¦2»))
(set (aref b 0) 2)

;;; signed-zeros: race 2 1
(set (aref f 0) (if (= block-idx-x 0) 0.0 «-0.0¦0.0»))

;;; read-after-equal-stores: race 1 64
(set (aref b 0) 7)
«¦(syncthreads)»
(when (= me 63)
  (set (aref b 1) (aref b 0)))

;;; last-reader-writes: race 1 64
(let ((seen (aref a 0)))
  «¦(syncthreads)»
  (when (= me 63)
    (set (aref a 0) (+ seen 1))))

;;; global-sum: race 2 64
«(incf (aref b 0) (aref a gid))¦(atomic-add (pointer (aref b 0)) (aref a gid))»

;;; global-variable: race 2 1
«(incf *total*)¦(atomic-add (pointer *total*) 1)»

;;; histogram: race 1 64
(let ((bin (pointer (aref b (mod (aref a me) 7)))))
  «(incf (aref bin 0))¦(atomic-add bin 1)»)

;;; stencil-in-place: race 2 64
(set (aref «a¦b» gid) (+ (aref a gid) (aref a (+ gid 1))))

;;; barrier-between-blocks: race 2 64
(set (aref b gid) 1)
(syncthreads)
(set (aref a gid) (aref b (xor gid «64¦32»)))

;;; earlier-block-read: race 3 32
(let ((seen (aref a 0)))
  (syncthreads)
  (when (= gid 95)
    (set (aref a «0¦1») (+ seen 5))))

;;; cleared-in-the-same-launch: race 2 32
(when (= gid 0)
  (set (aref b «0¦1») 0))
(syncthreads)
(atomic-add (pointer (aref b 0)) 1)

;;; test-before-atomic: race 2 32
«¦(declare (allow-races b))»
(when (> (aref a gid) (aref b 0))
  (atomic-max (pointer (aref b 0)) (aref a gid)))

;;; stride-of-one-block: race 2 32
(do ((i gid (+ i (* block-dim-x «1¦grid-dim-x»))))
    ((>= i (* 3 n)))
  (incf (aref a i)))

;;; row-forgotten: race 1x2 5x3
(set (aref b (+ me (* 5 thread-idx-y) «0¦(* 15 block-idx-y)»)) block-idx-y)

;;; in-a-function: race 1 64
(put (pointer (aref b «(shr me 1)¦me»)) me)

;;; in-a-recursive-function: race 1 64
(put-down (pointer (aref b «(shr me 1)¦me»)) (mod me 3) me)

;;; through-a-chosen-pointer: race 1 64
(with-shared-memory ((s int 64))
  (let ((p (if (< me n) (pointer (aref s 0)) b)))
    (set (aref p me) me)
    «¦(syncthreads)»
    (set (aref a me) (aref s (- 63 me)))))

;;; barrier-in-a-branch: barrier 1 64
(when (< me «16¦n»)
  (syncthreads))
(set (aref b me) 1)

;;; barrier-under-a-guard: barrier 2 48
«¦(when (>= gid n) (return))»
(when (< gid n)
  (set (aref b gid) 1)
  (syncthreads))

;;; barrier-in-each-arm: barrier 1 64
(if (< «me¦block-idx-x» 32)
    (progn (set (aref b me) 1) (syncthreads))
    (progn (set (aref b me) 2) (syncthreads)))

;;; barrier-in-an-uneven-loop: barrier 1 48
(do ((i «me¦0» (+ i block-dim-x)))
    ((>= i n))
  (syncthreads))

;;; barrier-skipped-by-continue: barrier 1 64
(dotimes (i n)
  (when (= i «me¦5»)
    (continue))
  (syncthreads))

;;; barrier-left-by-break: barrier 1 64
(dotimes (i n)
  (when (= i me)
    «(break)¦(return)»)
  (syncthreads))

;;; barrier-in-a-function: barrier 1 64
(if (< me 32)
    (wait-here)
    «(wait-here)¦(return)»)

;;; block-sum-in-a-branch: barrier 1 64
«(when (< me 40) (set (aref b me) (block-sum me)))¦(set (aref b me) (block-sum (if (< me 40) me 0)))»

;;; shuffle-in-a-branch: shuffle 1 32
(when (< me 16)
  (set (aref b me) (shfl-xor me «16¦8»)))

;;; shuffle-in-a-partial-warp: shuffle 1 40
(set (aref b me) («shfl-down¦shfl-up» me 4))

;;; shuffle-from-a-returned-lane: shuffle 1 32
(when (= me 0)
  (return))
(set (aref b me) (shfl me «0¦1»))

;;; half-a-tile: unwritten 1 64
(with-shared-memory ((s int 64))
  (when (< me «32¦64»)
    (set (aref s me) 1))
  (syncthreads)
  (set (aref b me) (aref s (- 63 me))))

;;; left-by-another-block: unwritten 2 32
(with-shared-memory ((s int 32))
  (when (< block-idx-x «1¦2»)
    (set (aref s me) 1))
  (set (aref b gid) (aref s me)))

;;; bins-never-cleared: unwritten 1 32
(with-shared-memory ((bins int 32))
  «¦(set (aref bins me) 0)»
  (syncthreads)
  (atomic-add (pointer (aref bins (mod me 4))) 1))

;;; field-never-set: unwritten 1 32
(with-shared-memory ((s float2 32))
  (set (float2-x (aref s me)) 1.0)
  (set (aref f me) («float2-y¦float2-x» (aref s me))))

;;; new-block: unwritten 1 32
«¦(set (aref fresh me) 0)»
(incf (aref fresh me))

;;; new-block-through-a-pointer: unwritten 1 32
(let ((p (if (< me 8) fresh a)))
  (set (aref p me) 0)
  (set (aref b me) (aref p «(+ me 32)¦me»)))

;;; sum-overflows: overflow 1 32
(set (aref b me) (int (+ «2147483640¦(long 2147483640)» me)))

;;; difference-overflows: overflow 1 32
(set (aref b me) (- «-2147483640¦-2147483600» me))

;;; hash-overflows: overflow 1 32
(set (aref b me) (int (* («int¦uint» (aref a me)) 1103515245)))

;;; long-product-overflows: overflow 1 32
(set (aref b me) (int (* (long (- me)) «4000000000000000000¦40000000000000000»)))

;;; least-int-negated: overflow 1 32
(set (aref b me) (abs (shl 1 (min me «31¦30»))))

;;; least-int-divided: overflow 1 32
(set (aref b me) (/ (shl 1 me) (- «63¦62» n)))

;;; vector-overflows: overflow 1 32
(let ((v (int2 me «50000¦40000»)))
  (set (aref b me) (dot v v)))

;;; power-overflows: overflow 1 32
(set (aref b me) (expt me «7¦6»))

;;; warp-sum-overflows: overflow 1 32
(set (aref b me) (warp-sum (* n «2000000¦1000000»)))

;;; division: division 1 32
(set (aref b me) (if (>= me «0¦1») (/ n me) 0))

;;; modulus: division 1 32
(set (aref b me) (int (mod (uint n) (uint (aref «b¦a» me)))))

;;; shift-by-the-width: shift 1 33
(set (aref b me) (popc (shl («int¦long» 1) me)))

;;; negative-shift: shift 1 32
(set (aref b me) (shr n «(- me 1)¦me»))

;;; root-of-a-negative: nan 1 32
(set (aref f me) (sqrt «(aref f me)¦(abs (aref f me))»))

;;; zero-over-zero: nan 1 32
(set (aref f me) (/ (aref f me) «(aref f me)¦0.5»))

;;; logarithm-of-a-negative: nan 1 32
(set (aref f me) (log (+ (aref f me) «0¦1»)))

;;; plain-read-of-an-atomic-flag: race 2 32
(atomic-store (pointer (aref b 0)) 1)
(set (aref a gid) «(aref b 0)¦(atomic-load b)»)

;;; atomic-load-of-a-plain-store: race 2 32
(when (= gid 0)
  (set (aref b «0¦1») 5))
(set (aref a gid) (+ (aref b 2) (atomic-load (pointer (aref b 2))) (atomic-load b)))

;;; atomic-load-of-nothing: unwritten 1 32
(with-shared-memory ((tile int 32))
  (atomic-store (pointer (aref tile «0¦me»)) 1)
  (set (aref a me) (atomic-load (pointer (aref tile me)))))
