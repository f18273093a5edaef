NAME        
ROWS
 N  Obj     
 E  r0      
 E  r1      
 E  r2      
COLUMNS
    MARK0000  'MARKER'                 'INTORG'
    c0        r0        83
    c0        r1        55
    c0        r2        93
    c1        r0        26
    c1        r1        27
    c1        r2        96
    c2        r0        10
    c2        r1        20
    c2        r2        86
    c3        r0        29
    c3        r1        65
    c3        r2        68
    c4        r0        41
    c4        r1        30
    c4        r2        38
    c5        r0        81
    c5        r1        56
    c5        r2        39
    c6        r0        45
    c6        r1        26
    c6        r2        3
    c7        r0        9
    c7        r1        15
    c7        r2        18
    c8        r0        33
    c8        r1        74
    c8        r2        33
    c9        r0        60
    c9        r1        43
    c9        r2        34
    c10       r0        81
    c10       r1        67
    c10       r2        57
    c11       r0        72
    c11       r1        66
    c11       r2        51
    c12       r0        99
    c12       r1        94
    c12       r2        69
    c13       r0        18
    c13       r1        42
    c13       r2        89
    c14       r0        88
    c14       r1        21
    c14       r2        87
    c15       r0        5
    c15       r1        63
    c15       r2        77
    MARK0001  'MARKER'                 'INTEND'
    c16       Obj       1
    c16       r0        1
    c17       Obj       1
    c17       r1        1
    c18       Obj       1
    c18       r2        1
    c19       Obj       1
    c19       r0        -1
    c20       Obj       1
    c20       r1        -1
    c21       Obj       1
    c21       r2        -1
RHS
    RHS_V     r0        390
    RHS_V     r1        382
    RHS_V     r2        469
BOUNDS
 BV BOUND     c0      
 BV BOUND     c1      
 BV BOUND     c2      
 BV BOUND     c3      
 BV BOUND     c4      
 BV BOUND     c5      
 BV BOUND     c6      
 BV BOUND     c7      
 BV BOUND     c8      
 BV BOUND     c9      
 BV BOUND     c10     
 BV BOUND     c11     
 BV BOUND     c12     
 BV BOUND     c13     
 BV BOUND     c14     
 BV BOUND     c15     
ENDATA
