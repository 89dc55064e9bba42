de:
  kb: Mine
  in:
    ka: Press Xa german
  list:
  - name: Mine
    size: 8
  - name: Press Xa german
    size: 8
