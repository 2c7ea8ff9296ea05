"""The models name neither sync_version nor the user_id that each book copies from its shelf."""

from django.conf import settings
from django.db import models


class Shelf(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)


class Book(models.Model):
    shelf = models.ForeignKey(Shelf, on_delete=models.CASCADE)
    title = models.TextField()
    page = models.IntegerField(db_default=0)
