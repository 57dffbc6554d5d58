cmocka = dependency('cmocka', required: false, disabler: true)

# Each test_NAME.c is a cmocka program; tests/test_units.py runs them all.
foreach name : [
]
  executable('test_' + name, 'test_' + name + '.c', dependencies: [methods, formats, cmocka])
endforeach
