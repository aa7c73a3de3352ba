format: jb-book
root: book/index
parts:
  - caption: I. The posterior becomes normal
    numbered: 1
    chapters:
      - file: book/part1/01-a-proportion
      - file: book/part1/02-normal-approximation
      - file: book/part1/03-logistic-regression
      - file: book/part1/04-when-it-fails
      - file: book/part1/05-consistency-and-efficiency
  - caption: Appendices
    chapters:
      - file: book/appendices/notation
      - file: book/appendices/library
      - file: book/appendices/bibliography
