format: jb-book
root: book/index
parts:
  - caption: Known knots
    numbered: 1
    chapters:
      - file: book/indy500
      - file: book/fev
      - file: book/intervention
  - caption: Unknown knots
    numbered: 1
    chapters:
      - file: book/critical_period
      - file: book/drinking_survey
      - file: book/rates
      - file: book/coverage
  - caption: Comparing models
    numbered: 1
    chapters:
      - file: book/cross_validation
      - file: book/mixed_permutation
      - file: book/repeated_measures
  - caption: Your own data
    numbered: 1
    chapters:
      - file: book/breakpoint
  - caption: Using the book
    chapters:
      - file: book/which_method
      - file: book/explore
      - file: book/using/app
      - file: book/using/own_data
      - file: book/using/files
      - file: book/using/parameters
      - file: book/using/api
      - file: book/using/from_r
      - file: book/using/limits
      - file: book/using/speed
      - file: book/lecturers
      - file: book/using/adding
  - caption: Appendices
    chapters:
      - file: book/reproduction
      - file: book/datasets
      - file: book/methods/search
      - file: book/methods/shapes_and_families
      - file: book/methods/exact
      - file: book/methods/robust
      - file: book/methods/rates
      - file: book/methods/intervention
      - file: book/methods/cross_validation
      - file: book/methods/mixed
      - file: book/methods/repeated_measures
      - file: book/glossary
      - file: book/bibliography
