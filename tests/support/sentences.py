"""A few sentences in four languages."""

ROWS = [
    ("The bread is still warm.", "Le pain est encore chaud.", "Хлеб ещё тёплый.", "面包还是热的。"),
    ("We missed the last train.", "Nous avons raté le dernier train.", "Мы опоздали на поезд.", "我们错过了末班车。"),
    ("Please shut the garden gate.", "Fermez la porte du jardin.", "Закройте калитку.", "请关上花园的门。"),
    ("Her brother repairs old clocks.", "Son frère répare des horloges.", "Её брат чинит часы.", "她哥哥修理旧钟。"),
    ("Nobody knows where the key is.", "Personne ne sait où est la clé.", "Никто не знает, где ключ.", "没人知道。"),
    ("It snowed all through the night.", "Il a neigé toute la nuit.", "Всю ночь шёл снег.", "下了一整夜的雪。"),
]
ENGLISH, FRENCH, RUSSIAN, CHINESE = map(list, zip(*ROWS, strict=True))
PAIRS = list(zip(ENGLISH, FRENCH, strict=True))
