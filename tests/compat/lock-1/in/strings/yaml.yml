en:
  kb: Press Xb
  in:
    ka: Press Xa
  list:
  - name: Press Xb
    size: 8
  - name: Press Xa
    size: 8
