; Binary trees. The host sets `depth` and `rounds`.

(define Node (class "Node" "left" "right"))
(define Tally (class "Tally" "count" "note"))
(define unit "nodes")

(define tree (lambda (d)
  (if (= d 0)
      (new Node nil nil)
      (new Node (tree (- d 1)) (tree (- d 1))))))

(define count (lambda (node)
  (if (get node 0)
      (+ 1 (+ (count (get node 0)) (count (get node 1))))
      1)))

(define tally (new Tally 0))
(define reporter (lambda (label)
  (lambda (nodes) (print (concat label ": " nodes " " unit)))))

(define rounds-of (lambda (n)
  (if (= n 0) 0 (+ (count (tree depth)) (rounds-of (- n 1))))))

(if (get tally 1) (print "the tally has a note") nil)
(set tally 1 nil)
(if (is-a tally Tally) nil (print "the tally is of another class"))

; Two collections make all of the above old.
(collect)
(collect)

; An old object points at a young one, across a collection.
(set tally 0 (cons depth nil))
(collect)
(set tally 0 (get (get tally 0) 0))

; A label waits through three collections, and other objects are born in between.
(collect)
(phase "A" (collect) (cons 1 2) (collect) (count (tree 4)) (collect))

(print "# binary trees")

; A young closure waits while its argument causes a collection.
((reporter "stretch tree") (if (collect) nil (count (tree 4))))

(print (concat "depth " (get tally 0)))
(define long-lived (tree depth))
(define total (rounds-of rounds))
((reporter "short-lived trees") total)
(define total (count long-lived))
((reporter "long-lived tree") total)
