"""The least that Django needs for models and migrations."""

import os

from psycopg.conninfo import conninfo_to_dict

connection = conninfo_to_dict(os.environ["DATABASE_URL"])
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": connection.pop("dbname"), "OPTIONS": connection}
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "library"]
