NAME split
OBJSENSE MAXIMIZE
ROWS
 N gain
 E r0
 E r1
COLUMNS
 y0 gain 70 r0 9
 y0 r1 28
 y1 gain 2 r0 37
 y1 r1 39
 y2 gain 49 r0 49
 y2 r1 49
 y3 gain 88 r0 5
 y3 r1 50
 y4 gain 28 r0 17
 y4 r1 1
 y5 gain 55 r0 8
 y5 r1 45
 y6 gain 93 r0 32
 y6 r1 29
 y7 gain 4 r0 49
 y7 r1 18
 y8 gain 68 r0 29
 y8 r1 47
 y9 gain 29 r0 31
 y9 r1 15
 y10 gain 98 r0 42
 y10 r1 38
 y11 gain 57 r0 25
 y11 r1 7
 y12 gain 64 r0 14
 y12 r1 21
 y13 gain 71 r0 7
 y13 r1 2
 y14 gain 30 r0 32
 y14 r1 2
 y15 gain 45 r0 2
 y15 r1 2
 y16 gain 30 r0 25
 y16 r1 42
RHS
 rhs r0 206 r1 217
BOUNDS
 BV bnd y0
 BV bnd y1
 BV bnd y2
 BV bnd y3
 BV bnd y4
 BV bnd y5
 BV bnd y6
 BV bnd y7
 BV bnd y8
 BV bnd y9
 BV bnd y10
 BV bnd y11
 BV bnd y12
 BV bnd y13
 BV bnd y14
 BV bnd y15
 BV bnd y16
ENDATA
